#include "format/file/index_run.hpp"

#include <benchmark/benchmark.h>
#include <random>

namespace streamfile::bench {
namespace {

using namespace detail;

constexpr std::string_view indexed_key = "orders";
constexpr std::uint64_t records_in_block = 64;

/// The index of one key, held in memory. Its offsets are made up, as if a file held all the key's
/// blocks first and the index after them.
class Forest {
public:
    void add_run() {
        for (BlockRef& block : blocks_) {
            const Offset frame{next_ * 256};
            const Timestamp latest{std::chrono::milliseconds{next_}};
            block = {frame, frame + 100, next_, records_in_block, latest, 16'000};
            next_ += records_in_block;
        }
        append_run(indexed_key, blocks_, run_count_, roots_, base, bytes_);
    }

    [[nodiscard]] Sequence last() const { return next_ - 1; }

    /// Whether the links lead to the block that holds the sequence.
    [[nodiscard]] bool finds(Sequence sequence) const {
        std::optional<IndexRun> run{{roots_, {}}};
        while (run) {
            const auto link =
                std::ranges::lower_bound(run->children, sequence, {}, &IndexLink::last);
            if (link == run->children.end()) break;
            run = decode_run(indexed_key, *link,
                             bytes_.view().substr(link->offset - base, link->size_bytes));
        }
        if (!run) return false;
        const auto block = std::ranges::lower_bound(run->blocks, sequence, {}, &BlockRef::last);
        return block != run->blocks.end() && block->first <= sequence;
    }

private:
    static constexpr Offset base{std::uint64_t{1} << 50};

    std::vector<BlockRef> blocks_ = std::vector<BlockRef>(max_run_blocks);
    Sequence next_ = 1;
    std::uint64_t run_count_ = 0;
    std::vector<IndexLink> roots_;
    Buffer bytes_;
};

void index_blocks(benchmark::State& state) {
    constexpr int runs = 64;
    while (state.KeepRunningBatch(runs * max_run_blocks)) {
        Forest forest;
        for (int run = 0; run < runs; ++run) forest.add_run();
        benchmark::DoNotOptimize(forest);
    }
}
BENCHMARK(index_blocks);

void seek_in_index(benchmark::State& state) {
    Forest forest;
    for (std::int64_t run = 0; run < state.range(0); ++run) forest.add_run();
    for (std::mt19937_64 random; state.KeepRunning();) {
        if (!forest.finds(1 + random() % forest.last())) return state.SkipWithError("not found");
    }
}
BENCHMARK(seek_in_index)->ArgName("runs")->Arg(1)->Arg(64)->Arg(4096);

}  // namespace
}  // namespace streamfile::bench
