#pragma once

#include "engine/store/handle.hpp"
#include "runtime/persistence/wait.hpp"

// Release 1.0 keeps waiting retries in pages of another kind, and may take over a subscription in a
// file of format 1. So there the waiting retries are *mirrored* in such pages, and are read back
// from them after 1.0 has run.
namespace streamfile::detail {

/// Encodes the waits of the kind `copy`, with their due times by the wall clock.
std::string encode_retry_page(std::span<const Wait> waits, std::chrono::milliseconds offset = {});
/// The due times of the result are by the wall clock.
std::optional<std::vector<Wait>> decode_retry_page(std::string_view value);

/// Adds to `commit` the mirror of one page of waits.
void mirror_page(Commit& commit, SubscriptionId id, std::uint64_t number,
                 std::span<const Wait> waits, std::chrono::milliseconds offset);

/// Returns the retries in all of a subscription's retry pages, and adds the names of those pages
/// to `names`. Returns nothing if one is malformed.
Result<std::optional<std::vector<Wait>>> take_retry_pages(const Handle& handle, SubscriptionId id,
                                                          std::vector<std::string>& names);

}  // namespace streamfile::detail
