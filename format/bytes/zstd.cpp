#include "format/bytes/zstd.hpp"

#include <zstd.h>
#include <new>

namespace streamfile::detail {

std::optional<std::size_t> Zstd::compress(std::string_view plain, std::span<char> out) {
    constexpr int level = 1;
    if (!compressing_) compressing_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    if (!compressing_) throw std::bad_alloc{};
    const std::size_t size = ZSTD_compressCCtx(compressing_.get(), out.data(), out.size(),
                                               plain.data(), plain.size(), level);
    if (ZSTD_isError(size) != 0) return std::nullopt;
    return size;
}

bool Zstd::decompress(std::string_view compressed, std::span<char> out) {
    if (!decompressing_) decompressing_.reset(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!decompressing_) throw std::bad_alloc{};
    return ZSTD_decompressDCtx(decompressing_.get(), out.data(), out.size(), compressed.data(),
                               compressed.size()) == out.size();
}

}  // namespace streamfile::detail
