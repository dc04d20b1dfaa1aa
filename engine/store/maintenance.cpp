#include <streamfile/maintenance.hpp>

#include "engine/copy/copier.hpp"
#include "engine/retention/retention_worker.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/name.hpp"

namespace streamfile {
namespace {

using namespace detail;

Result<void> check(const Retention& policy) {
    if (policy.max_bytes && (*policy.max_bytes == 0 || *policy.max_bytes > max_number)) {
        return fail(ErrorCode::invalid_argument, "a limit on size must be from 1 byte to 1 EiB");
    }
    if (policy.max_age && (policy.max_age->count() <= 0 || *policy.max_age > longest_duration)) {
        return fail(ErrorCode::invalid_argument, "a limit on age must be from 1 ms to 100 years");
    }
    if (policy.discard_unread && !policy.max_bytes && !policy.max_age) {
        return fail(ErrorCode::invalid_argument,
                    "discarding unread records needs a limit on size or age");
    }
    return {};
}

/// Runs `work` with the store's retention worker. Any log lines that were queued meanwhile are then
/// passed to the log sink.
Result<void> with_retention_worker(Store& store,
                                   const std::function<Result<void>(RetentionWorker&)>& work) {
    Handle& handle = Access::handle(store);
    Result<void> done = work(*SF_TRY(handle.retention_worker()));
    handle.monitor().deliver();
    return done;
}

/// Sorts the losses, and joins those that touch.
void join_losses(std::vector<Loss>& losses) {
    std::ranges::stable_sort(losses, {}, &Loss::key);
    std::vector<Loss> joined;
    for (Loss& loss : losses) {
        if (!joined.empty() && joined.back().key == loss.key &&
            joined.back().last + 1 == loss.first) {
            joined.back().last = loss.last;
        } else {
            joined.push_back(std::move(loss));
        }
    }
    losses = std::move(joined);
}

}  // namespace

Result<RetentionPolicies> retention(const Store& store) {
    Handle& handle = Access::handle(store);
    SF_TRY(handle.refresh());
    RetentionPolicies policies;
    SF_TRY(handle.for_each_entry(
        entry_name(Space::policy), [&](std::string_view name, std::string_view value) {
            const std::string key{name.substr(1)};
            (key.empty() ? policies.file : policies.keys[key]) = decode_policy(value);
        }));
    SF_TRY(handle.for_each_entry(entry_name(Space::exempt),
                                 [&](std::string_view name, std::string_view /*value*/) {
                                     policies.dead_letter_keys.emplace_back(name.substr(1));
                                 }));
    return policies;
}

Result<void> set_retention(Store& store, const Retention& policy) {
    SF_TRY(check(policy));
    return with_retention_worker(
        store, [&](RetentionWorker& worker) { return worker.set_policy({{}, policy}); });
}

Result<void> set_retention(Store& store, std::string_view key, const Retention& policy) {
    SF_TRY(check_name("key", key));
    SF_TRY(check(policy));
    const PolicyChange change{std::string{key}, policy};
    return with_retention_worker(
        store, [&](RetentionWorker& worker) { return worker.set_policy(change); });
}

Result<void> clear_retention(Store& store, std::string_view key) {
    SF_TRY(check_name("key", key));
    const PolicyChange change{std::string{key}, std::nullopt};
    return with_retention_worker(
        store, [&](RetentionWorker& worker) { return worker.set_policy(change); });
}

Result<void> apply_retention(Store& store) {
    return with_retention_worker(store, &RetentionWorker::apply);
}

Result<void> compact(Store& store, const Progress& progress) {
    return with_retention_worker(store,
                                 [&](RetentionWorker& worker) { return worker.compact(progress); });
}

Result<void> upgrade(Store& store, const Progress& progress) {
    return with_retention_worker(store,
                                 [&](RetentionWorker& worker) { return worker.upgrade(progress); });
}

Result<void> backup(const Store& store, const std::filesystem::path& copy,
                    const Progress& progress) {
    return write_copy(*SF_TRY(Access::handle(store).live()), {copy}, progress);
}

Result<Repaired> repair(const Store& store, const std::filesystem::path& copy,
                        const Progress& progress) {
    Repaired repaired;
    SF_TRY(write_copy(*SF_TRY(Access::handle(store).live()), {.path = copy, .repaired = &repaired},
                      progress));
    join_losses(repaired.lost);
    join_losses(repaired.perhaps_lost);
    return repaired;
}

}  // namespace streamfile
