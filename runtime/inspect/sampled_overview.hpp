#pragma once

#include <streamfile/overview.hpp>

namespace streamfile::detail {

/// Does `overview` in bounded memory. If the file has more than `max_keys` keys, `FileInfo::keys`
/// has only about that many: the largest, those with the latest records, and those with a
/// subscription. All other figures are still those of the whole file.
Result<Overview> sampled_overview(const Store& store, Timestamp now, std::size_t max_keys);

}  // namespace streamfile::detail
