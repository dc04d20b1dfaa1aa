#include "bench/harness/interruption.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <streamfile/store.hpp>

#include <fcntl.h>
#include <zstd.h>

namespace streamfile::bench {
namespace {

/// Measures compression. The text is written several times over, but no block or zstd frame holds
/// any part of it twice, so the repetition does not help the compressor.
class TextCompression {
public:
    TextCompression(Arena& arena, std::string_view text)
        : arena_(arena),
          text_(text),
          passes_(std::max<std::uint64_t>(arena.settings().size_bytes / 4 / text.size(), 1)),
          options_(arena.settings().store) {
        options_.compression = Compression::zstd;
        while (!text.empty()) {
            lines_.push_back(text.substr(0, text.find('\n')));
            text.remove_prefix(std::min(lines_.back().size() + 1, text.size()));
        }
    }

    Result<void> as_records() {
        const Method method = streamfile_method(options_);
        const std::uint64_t records = passes_ * lines_.size();
        SF_TRY(measure(method, [&]() -> Result<void> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            Batch batch;
            for (std::uint64_t pass = 0; pass < passes_; ++pass) {
                for (const std::string_view line : lines_) {
                    batch.add("log", line);
                    if (batch.size() < records_per_commit) continue;
                    SF_TRY(check_not_interrupted());
                    SF_TRY(store.submit(batch));
                    batch.clear();
                }
            }
            SF_TRY(store.submit(batch));
            return store.close();
        }));
        Reader reader = SF_TRY(SF_TRY(Store::open(arena_.file(), {.read_only = true})).read("log"));
        std::uint64_t same = 0;
        while (const auto record = SF_TRY(reader.next())) {
            if (record->payload != lines_[same % lines_.size()]) break;
            ++same;
        }
        return check_read_back(method, same == records);
    }

    Result<void> as_one_text() {
        return measure({"raw", "zstd -1"}, [&]() -> Result<void> {
            const RawFile file = SF_TRY(RawFile::open(arena_.file(), O_WRONLY | O_CREAT | O_EXCL));
            const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(),
                                                                               ZSTD_freeCCtx};
            if (!context) throw std::bad_alloc{};
            std::string frame(ZSTD_compressBound(text_.size()), '\0');
            for (std::uint64_t pass = 0; pass < passes_; ++pass) {
                SF_TRY(check_not_interrupted());
                const std::size_t size = ZSTD_compressCCtx(
                    context.get(), frame.data(), frame.size(), text_.data(), text_.size(), 1);
                if (ZSTD_isError(size) != 0) {
                    return detail::fail(ErrorCode::io, "zstd: {}", ZSTD_getErrorName(size));
                }
                SF_TRY(file.write(pass * size, {frame.data(), size}));
            }
            return file.sync();
        });
    }

private:
    Result<void> measure(const Method& method, const std::function<Result<void>()>& write) {
        arena_.announce(work::zstd_speed, method);
        const std::uint64_t text_bytes = passes_ * text_.size();
        const Clock::time_point start = Clock::now();
        SF_TRY(write());
        arena_.record(work::zstd_speed, method, mib_per_second(text_bytes, Clock::now() - start));
        const auto stored_bytes = static_cast<double>(SF_TRY(arena_.scratch().size_bytes()));
        arena_.record(work::zstd_size, method,
                      {100 * stored_bytes / static_cast<double>(text_bytes)});
        return {};
    }

    Arena& arena_;
    std::string_view text_;
    std::uint64_t passes_;
    StoreOptions options_;
    std::vector<std::string_view> lines_;
};

}  // namespace

Result<void> measure_compression(Arena& arena, std::string_view text) {
    TextCompression compression{arena, text};
    return arena.run_turns(
        {work::zstd_speed, work::zstd_size},
        {[&] { return compression.as_records(); }, [&] { return compression.as_one_text(); }});
}

}  // namespace streamfile::bench
