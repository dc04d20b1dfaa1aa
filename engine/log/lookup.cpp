#include "engine/log/lookup.hpp"

#include "engine/catalog/run_cursor.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// `complete_keys` takes the catalog's lock once for this many keys.
constexpr std::size_t keys_completed_together = 256;

}  // namespace

KeyRow lost_row(std::string_view key) {
    return {.key = std::string{key}, .is_lost = true};
}

Result<bool> have_runs_changed(Log& log, const SharedRuns& runs) {
    // A snapshot must stay at its moment, and none of its pages can have been freed.
    if (log.is_space_held()) return false;
    SF_TRY(log.catch_up());
    if (log.replacement() == Replacement::done) {
        return fail(ErrorCode::conflict, "{} was compacted while it was read; try again",
                    log.path().native());
    }
    return log.inspect([&](const Catalog& catalog) { return catalog.runs() != runs; });
}

KeyRow row_from(const SharedRuns& runs, std::string_view key,
                std::optional<std::string_view> value) {
    if (!value) return {std::string{key}};
    Parser parser{*value};
    // All that a row refers to was written before the root of the row's run.
    Offset bound{};
    for (const ListedRun& listed : *runs) bound = std::max(bound, listed.run.root.offset);
    KeyRow row = decode_key_row(key, newest_format, parser, bound);
    return parser.done() ? std::move(row) : lost_row(key);
}

Result<std::vector<KeyRow>> read_rows(Log& log, const SharedRuns& runs,
                                      std::span<const std::string_view> keys) {
    std::vector<KeyRow> rows;
    rows.reserve(keys.size());
    for (const std::string_view key : keys) {
        if (std::optional<KeyRow> kept = log.rows().find(runs, key)) {
            rows.push_back(*std::move(kept));
            continue;
        }
        const auto value = find_in_runs(log.pages(), *runs, entry_name(Space::row, key));
        if (!value && value.error().code != ErrorCode::damaged) {
            return tl::unexpected(value.error());
        }
        // If the runs have changed, the caller discards these rows and reads the new runs.
        if (!value && SF_TRY(have_runs_changed(log, runs))) break;
        rows.push_back(value ? row_from(runs, key, *value) : lost_row(key));
        if (value) log.rows().keep(runs, rows.back());
    }
    return rows;
}

Result<KeyRow> find_key(Log& log, std::string_view key) {
    return look_at_key(log, key, [](const Catalog&, const KeyRow& row) {
        return KeyRow{.key = row.key,
                      .floor = row.floor,
                      .next = row.next,
                      .held = row.held,
                      .last_frame = row.last_frame,
                      .has_policy = row.has_policy,
                      .is_dead_letter_key = row.is_dead_letter_key,
                      .is_lost = row.is_lost,
                      .is_removed = row.is_removed};
    });
}

tl::unexpected<Error> key_is_lost(const Log& log, std::string_view key) {
    return fail(ErrorCode::damaged,
                "{} is damaged: what its catalog knew of key {} is lost; repair it",
                log.path().native(), quoted(key));
}

Result<void> complete_keys(Log& log) {
    const std::vector<std::string> names = log.inspect([](const Catalog& catalog) {
        return catalog.partial_key_count() == 0 ? std::vector<std::string>{}
                                                : catalog.partial_keys();
    });
    // In order of name, keys that share a page follow each other.
    std::vector<std::string_view> keys{names.begin(), names.end()};
    std::ranges::sort(keys);
    for (std::span left{keys}; !left.empty();) {
        const std::size_t count = std::min(left.size(), keys_completed_together);
        SF_TRY(look_at_keys(log, left.first(count), [](const Catalog&, const KeyRow&) {}));
        left = left.subspan(count);
    }
    return {};
}

Result<std::optional<std::string>> find_entry(Log& log, std::string_view name) {
    while (true) {
        SharedRuns runs;
        std::optional<std::string> in_memory =
            log.inspect([&](const Catalog& catalog) -> std::optional<std::string> {
                const auto found = catalog.entries().find(name);
                if (found != catalog.entries().end()) return found->second;
                if (!is_resident(name)) runs = catalog.runs();
                return std::nullopt;
            });
        if (!runs) return in_memory;
        Result<std::optional<std::string>> stored = find_in_runs(log.pages(), *runs, name);
        if (stored || stored.error().code != ErrorCode::damaged ||
            !SF_TRY(have_runs_changed(log, runs))) {
            return stored;
        }
    }
}

}  // namespace streamfile::detail
