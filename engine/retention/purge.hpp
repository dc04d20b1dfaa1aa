#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/retention/unswept.hpp"
#include "engine/write/writer.hpp"
#include "format/text/pattern.hpp"

namespace streamfile::detail {

struct PurgeJob {
    Pattern pattern;
    PurgeOptions options;
    /// Whether the keys are no longer in use afterwards.
    bool removes = false;
    /// Returns the sequence at which `options.before` lies in a key.
    std::function<Result<Sequence>(std::string_view key)> resolve;
};

/// Frees the records that the job names, a bounded number of keys with each turn at the write lock,
/// and adds their place to `unswept`. `writer` is null for a dry run. Otherwise the caller must
/// hold `Claim::retention` on `log`.
Result<Purged> purge(Log& log, Writer* writer, const PurgeJob& job, Unswept& unswept);

}  // namespace streamfile::detail
