#pragma once

#include <streamfile/operations.hpp>

namespace streamfile::detail {

/// Does the work of `redrive`, with about `commit_bytes` of dead letters at most in each commit.
Result<Redriven> redrive_in_commits(Store& store, std::string_view key,
                                    const RedriveOptions& options, std::size_t commit_bytes);

}  // namespace streamfile::detail
