#pragma once

#include "runtime/file_broker/file/shared_file.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

namespace streamfile::detail {

/// How many records were lost, or 0 if it is not known which keys the damage affected.
inline std::uint64_t lost_record_count(const Loss& loss) {
    return loss.key.empty() ? 0 : loss.last + 1 - loss.first;
}

/// Whether a subscription goes on without the records that an error from a reader is about.
inline bool can_skip(const Error& error, const Settings& settings) {
    return error.code == ErrorCode::freed || (is_loss(error) && settings.skip_damage);
}

/// Handles an error from a reader. If the records were freed, or are damaged and the subscription
/// skips damage, it counts `records` as lost, logs a warning and returns true: reading may go on.
/// Otherwise it fails the subscription and returns false.
inline bool skip_loss_or_fail(const Error& error, std::uint64_t records, const Settings& settings,
                              const SharedFile& file, Status& status) {
    if (can_skip(error, settings)) {
        status.counters().lost += records;
        status.log(LogLevel::warning, "going on without some records: " + error.message);
        return true;
    }
    status.fail(is_loss(error)
                    ? Error{error.code, error.message + "; skip_damage() would go on without them"}
                    : file.classify(error));
    return false;
}

}  // namespace streamfile::detail
