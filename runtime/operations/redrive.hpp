#pragma once

#include <streamfile/operations.hpp>

namespace streamfile::detail {

/// As `redrive`. Letters beyond `commit_bytes` go into a further commit.
Result<Redriven> redrive_in_commits(Store& store, std::string_view key,
                                    const RedriveOptions& options, std::size_t commit_bytes);

}  // namespace streamfile::detail
