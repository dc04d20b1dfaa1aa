#include "format/file/block.hpp"
#include "bench/harness/workload.hpp"

#include <benchmark/benchmark.h>

namespace streamfile::bench {
namespace {

constexpr std::string_view block_key = "orders";
constexpr std::size_t block_payload_bytes = std::size_t{64} << 10;

/// Builds one block of the workload's records, and copies its encoded bytes into `stored`.
detail::BlockRef build_block(const Workload& workload, detail::BlockBuilder& builder,
                             std::string& stored) {
    builder.reset(block_key, 1);
    const std::uint64_t count = workload.records_in(block_payload_bytes);
    for (std::uint64_t number = 0; number < count; ++number) {
        Record record;
        record.payload = workload.payload(number);
        builder.add(record);
    }
    builder.seal(nullptr);
    stored.resize(builder.ref().size_bytes);
    builder.copy_to(stored.data());
    return builder.ref();
}

void count_records(benchmark::State& state, const Workload& workload) {
    state.SetItemsProcessed(state.iterations() * workload.records_in(block_payload_bytes));
    state.SetBytesProcessed(state.iterations() * block_payload_bytes);
}

void encode_block(benchmark::State& state) {
    const Workload workload(state.range(0), 1);
    detail::BlockBuilder builder;
    std::string stored;
    while (state.KeepRunning()) benchmark::DoNotOptimize(build_block(workload, builder, stored));
    count_records(state, workload);
}
BENCHMARK(encode_block)->ArgName("record_bytes")->Arg(32)->Arg(256)->Arg(4096);

void decode_block(benchmark::State& state) {
    const Workload workload(state.range(0), 1);
    detail::BlockBuilder builder;
    std::string stored;
    const detail::BlockRef ref = build_block(workload, builder, stored);
    const Digest expected = workload.digest(ref.count);
    detail::BlockDecoder decoder;
    while (state.KeepRunning()) {
        Digest digest;
        if (decoder.open(block_key, ref, stored)) {
            for (Record record; decoder.remaining() > 0 && decoder.next(record);) {
                digest.add(record.payload);
            }
        }
        if (digest != expected) return state.SkipWithError("the block did not decode");
    }
    count_records(state, workload);
}
BENCHMARK(decode_block)->ArgName("record_bytes")->Arg(32)->Arg(256)->Arg(4096);

}  // namespace
}  // namespace streamfile::bench
