#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace streamfile::detail {

/// Compresses and decompresses with zstd. It takes zstd's working memory at its first use, and
/// keeps it for the next.
class Zstd {
public:
    /// Writes one zstd frame to `out`, and returns its size, or nothing if it does not fit.
    std::optional<std::size_t> compress(std::string_view plain, std::span<char> out);
    /// Returns whether `compressed` is valid, and has filled `out` exactly.
    [[nodiscard]] bool decompress(std::string_view compressed, std::span<char> out);

private:
    std::shared_ptr<ZSTD_CCtx_s> compressing_;
    std::shared_ptr<ZSTD_DCtx_s> decompressing_;
};

}  // namespace streamfile::detail
