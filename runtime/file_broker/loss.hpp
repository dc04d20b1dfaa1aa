#pragma once

#include "runtime/file_broker/shared_file.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

namespace streamfile::detail {

inline std::uint64_t count_of(const Loss& loss) {
    return loss.key.empty() ? 0 : loss.last + 1 - loss.first;
}

/// Answers an error from reading. Either it logs and counts so many lost records and says to go on,
/// or it stops the subscription.
inline bool get_past(const Error& error, std::uint64_t records, const Settings& settings,
                     const SharedFile& file, Status& status) {
    if (error.code == ErrorCode::freed || (is_loss(error) && settings.skip_damage)) {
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
