#pragma once

#include <streamfile/cursor.hpp>

#include "format/file/key_row.hpp"

namespace streamfile::detail {

KeyInfo describe_key(const KeyRow& row);

}  // namespace streamfile::detail
