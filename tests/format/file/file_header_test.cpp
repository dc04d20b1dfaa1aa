#include "format/file/file_header.hpp"

#include <gtest/gtest.h>

namespace streamfile::detail {
namespace {

TEST(Preamble, AnyOneOfItsThreePagesGivesTheHeader) {
    const FileHeader header{.id = {1, 2}, .salt = 0x1234};
    for (std::size_t kept = 0; kept < 3; ++kept) {
        std::string pages(3 * page_bytes, 'x');
        pages.replace(kept * page_bytes, page_bytes, encode_preamble(header), kept * page_bytes,
                      page_bytes);
        EXPECT_EQ(decode_preamble(pages).value(), header) << kept;
    }
}

}  // namespace
}  // namespace streamfile::detail
