#include "runtime/values/value_lock.hpp"

#include "engine/log/live_log.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"

namespace streamfile::detail {
namespace {

/// With more prefixes than this, all values are locked, so that the lock stays quick to check.
constexpr std::size_t max_locked_prefixes = 256;

}  // namespace

Result<std::optional<ValueLock>> ValueLock::try_take(Handle& handle,
                                                     const std::set<std::string>& prefixes,
                                                     std::chrono::nanoseconds lifetime) {
    const std::uint64_t holder = SF_TRY(SF_TRY(handle.live())->disk().random());
    ValueLock lock{prefixes.size() <= max_locked_prefixes ? encode_locked_names(holder, prefixes)
                                                          : encode_locked_names(holder, {""})};
    Commit commit{Purpose::metadata};
    commit.require(value_lock_name, std::nullopt);
    commit.set(
        value_lock_name,
        encode_value({lock.locked_names_, std::chrono::ceil<std::chrono::milliseconds>(lifetime)}));
    if (!SF_TRY(handle.try_commit(commit))) return std::nullopt;
    return lock;
}

void ValueLock::admit(Commit& commit) const {
    commit.require(value_lock_name, locked_names_);
}

Result<void> ValueLock::release(Handle& handle) const {
    Commit commit{Purpose::metadata};
    admit(commit);
    commit.erase(value_lock_name);
    SF_TRY(handle.try_commit(commit));
    return {};
}

}  // namespace streamfile::detail
