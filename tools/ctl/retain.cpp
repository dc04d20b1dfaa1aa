#include "engine/retention/retention_worker.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/operations/move_aside.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/maintenance.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <bit>

namespace streamfile::tools {
namespace {

using std::chrono::milliseconds;

struct RetainSettings {
    std::filesystem::path file;
    std::optional<std::string> key;
    Retention policy;
    bool keep_all = false;
    bool clear = false;
    bool apply = false;
    bool dry_run = false;
    bool yes = false;

    [[nodiscard]] bool has_rule() const { return policy != Retention{}; }
    [[nodiscard]] bool changes_policy() const { return has_rule() || keep_all || clear; }
    [[nodiscard]] std::optional<detail::PolicyChange> change() const {
        if (!changes_policy()) return std::nullopt;
        return detail::PolicyChange{key.value_or(""), clear ? std::nullopt : std::optional{policy}};
    }
};

Result<std::uint64_t> parse_limit(std::string_view text) {
    const std::uint64_t bytes = SF_TRY(parse_size(text));
    if (bytes > 0) return bytes;
    return detail::fail(ErrorCode::invalid_argument, "must be more than 0; --clear lifts a limit");
}

Result<milliseconds> parse_age(std::string_view text) {
    const auto age = std::chrono::floor<milliseconds>(SF_TRY(parse_duration(text)));
    if (age.count() > 0 && age <= detail::longest_duration) return age;
    return detail::fail(ErrorCode::invalid_argument, "must be from 1ms to 100 years");
}

void declare(CommandLine& line, RetainSettings& settings) {
    Retention& policy = settings.policy;
    line.path("FILE", "The stream file. With no other option, shows its policies", settings.file);
    line.value({"--key", "K", "The policy of this key, rather than the file's"}, settings.key,
               parse_key);
    line.value({"--max-bytes", "SIZE", "Free the oldest records at this size, such as 10GiB"},
               policy.max_bytes, parse_limit);
    line.value({"--max-age", "D", "Free records of this age, such as 7d"}, policy.max_age,
               parse_age);
    line.flag("--consumed", "Free what every subscription on a key has settled", policy.consumed);
    line.flag("--discard-unread", "Let size and age free unsettled records too",
              policy.discard_unread);
    line.flag("--keep-all", "Free nothing; with --key, whatever the file's policy",
              settings.keep_all);
    line.flag("--clear", "Remove the policy; a key then follows the file's", settings.clear);
    line.flag("--apply", "Free now what the stored policies allow", settings.apply);
    line.flag("--dry-run", "Say what would be freed, and change nothing", settings.dry_run);
    line.flag("--yes", "On a terminal, do not ask before freeing most of the records",
              settings.yes);
}

/// Formats a size in the largest unit that keeps it exact, so that it can be typed in again.
std::string exact_size(std::uint64_t size_bytes) {
    for (const auto& [unit, shift] :
         {std::pair{"TiB", 40}, {"GiB", 30}, {"MiB", 20}, {"KiB", 10}}) {
        if (std::countr_zero(size_bytes) >= shift)
            return fmt::format("{}{}", size_bytes >> shift, unit);
    }
    return fmt::format("{}B", size_bytes);
}

std::string as_options(const Retention& policy) {
    std::vector<std::string> options;
    if (policy.max_bytes) options.push_back("--max-bytes " + exact_size(*policy.max_bytes));
    if (policy.max_age) options.push_back("--max-age " + format_duration(*policy.max_age));
    if (policy.consumed) options.emplace_back("--consumed");
    if (policy.discard_unread) options.emplace_back("--discard-unread");
    return options.empty() ? "keeps everything" : fmt::to_string(fmt::join(options, " "));
}

std::string describe_key(const RetentionPolicies& policies, const std::string& key) {
    const auto own = policies.keys.find(key);
    if (own != policies.keys.end()) return as_options(own->second);
    if (std::ranges::binary_search(policies.dead_letter_keys, key))
        return "keeps everything (dead letters)";
    return "follows the file";
}

void show(const RetentionPolicies& policies, const std::optional<std::string>& only,
          Output& output) {
    std::map<std::string, Retention> keys;
    if (only) {
        keys.try_emplace(*only);
    } else {
        keys = policies.keys;
        for (const std::string& key : policies.dead_letter_keys) keys.try_emplace(key);
    }
    output.write(fmt::format("file: {}\n", as_options(policies.file)));
    for (const auto& entry : keys) {
        output.write(fmt::format("key {}: {}\n", entry.first, describe_key(policies, entry.first)));
    }
}

Result<void> change(Store& store, const RetainSettings& settings) {
    if (!settings.changes_policy()) return apply_retention(store);
    if (!settings.key) return set_retention(store, settings.policy);
    if (settings.clear) return clear_retention(store, *settings.key);
    return set_retention(store, *settings.key, settings.policy);
}

/// Prints the policy that was replaced. Users easily overlook that a new policy replaces all
/// settings of the old one.
void mention_replaced(const RetentionPolicies& before, const RetainSettings& settings,
                      Output& output) {
    Retention old = settings.key ? Retention{} : before.file;
    if (settings.key && before.keys.contains(*settings.key)) old = before.keys.at(*settings.key);
    if (!settings.changes_policy() || old == Retention{} || old == settings.policy) return;
    output.write(fmt::format("replaced: {}\n", as_options(old)));
}

/// Returns `policies` with the change that `settings` asks for, without storing anything.
RetentionPolicies changed(RetentionPolicies policies, const RetainSettings& settings) {
    if (!settings.changes_policy()) return policies;
    if (settings.key && settings.clear) {
        policies.keys.erase(*settings.key);
    } else {
        (settings.key ? policies.keys[*settings.key] : policies.file) = settings.policy;
    }
    return policies;
}

std::string describe_freed(const detail::Amount& freed, const FileInfo& before) {
    return fmt::format("{} of {}, {} of {}", freed.records, counted(before.records, "record"),
                       format_size(freed.stored_bytes), format_size(before.stored_bytes));
}

Result<detail::Amount> preview(const Store& store, const RetainSettings& settings) {
    return detail::preview_retention(*SF_TRY(detail::Access::handle(store).live()),
                                     settings.change());
}

/// Returns whether to go ahead with the change of policy. On a terminal, it asks the user first if
/// the new policy would free most of the file or, for a policy on one key, most of that key.
Result<bool> may_go_ahead(const Store& store, const RetainSettings& settings,
                          const FileInfo& before) {
    if (settings.yes || !settings.changes_policy() || !can_ask()) return true;
    const detail::Amount freed = SF_TRY(preview(store, settings));
    detail::Amount held{before.records, before.stored_bytes};
    if (settings.key) {
        const KeyInfo key = SF_TRY(SF_TRY(store.keys(*settings.key)).next()).value_or(KeyInfo{});
        held = {key.records, key.stored_bytes};
    }
    if (freed.stored_bytes <= held.stored_bytes / 2 && freed.records <= held.records / 2)
        return true;
    return ask(fmt::format("{} frees {}, for good. Go on?",
                           settings.clear ? "The file's policy" : as_options(settings.policy),
                           describe_freed(freed, before)));
}

}  // namespace

Result<ExitStatus> run_retain(CommandLine& line, Output& output) {
    RetainSettings settings;
    declare(line, settings);
    if (const auto status = line.parse()) return *status;
    if (settings.has_rule() + settings.keep_all + settings.clear > 1) {
        return line.refuse("give rules, --keep-all or --clear, but only one of the three");
    }
    if (settings.policy.discard_unread && !settings.policy.max_bytes && !settings.policy.max_age) {
        return line.refuse("--discard-unread needs --max-bytes or --max-age");
    }

    const bool writes = (settings.changes_policy() || settings.apply) && !settings.dry_run;
    Store store = SF_TRY(open_existing(settings.file, !writes));
    const RetentionPolicies policies = SF_TRY(retention(store));
    if (!writes && !settings.dry_run) {
        show(policies, settings.key, output);
        return ExitStatus::fine;
    }

    const FileInfo before = SF_TRY(summary(store));
    if (settings.key && !settings.clear) SF_TRY(mention_if_absent(store, *settings.key));
    if (settings.dry_run) {
        const detail::Amount freed = SF_TRY(preview(store, settings));
        show(changed(policies, settings), settings.key, output);
        output.write(fmt::format("would free: {}\n", describe_freed(freed, before)));
        return ExitStatus::fine;
    }
    if (!SF_TRY(may_go_ahead(store, settings, before))) {
        return detail::fail(ErrorCode::invalid_argument, "nothing was changed");
    }
    SF_TRY(change(store, settings));
    if (SF_TRY(detail::move_all_waits_aside(store))) SF_TRY(apply_retention(store));
    SF_TRY(store.close());
    show(SF_TRY(retention(store)), settings.key, output);
    mention_replaced(policies, settings, output);
    const detail::Amount freed = SF_TRY(detail::Access::handle(store).retention_worker())->freed();
    output.write(fmt::format("freed: {}\n", describe_freed(freed, before)));
    output.write(fmt::format("on disk: {}, was {}\n",
                             format_size(SF_TRY(summary(store)).disk_bytes),
                             format_size(before.disk_bytes)));
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
