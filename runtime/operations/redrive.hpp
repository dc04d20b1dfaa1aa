#pragma once

#include <streamfile/operations.hpp>

namespace streamfile::detail {

/// Does the work of `redrive`. Each commit holds at most about `commit_bytes` of dead letters.
Result<Redriven> redrive_in_commits(Store& store, std::string_view key,
                                    const RedriveOptions& options, std::size_t commit_bytes);

}  // namespace streamfile::detail
