#pragma once

#include "bench/harness/arena.hpp"
#include "bench/systems/system.hpp"

#include <array>

// The benchmarks, each of which is a `Work`. docs/performance.md says what each one measures.
namespace streamfile::bench {

namespace work {

inline constexpr Work append_bulk{"append-bulk", "MiB/s"};
inline constexpr Work append_large{"append-large", "MiB/s"};
inline constexpr Work append_written{"append-written", "records/s"};
inline constexpr Work append_durable{"append-durable", "records/s"};
inline constexpr Work append_durable_16{"append-durable-16", "records/s"};
inline constexpr Work append_latency{"append-latency", "us"};
inline constexpr Work scan_warm{"scan-warm", "MiB/s"};
inline constexpr Work scan_cold{"scan-cold", "MiB/s"};
inline constexpr Work deliver_raw{"deliver-raw", "MiB/s"};
inline constexpr Work deliver_json{"deliver-json", "records/s"};
inline constexpr Work tail_latency{"tail-latency", "us"};
inline constexpr Work tail_latency_spin{"tail-latency-spin", "us"};
inline constexpr Work timers{"timers", "timers/s"};
inline constexpr Work space_bulk{"space-bulk", "bytes/record"};
inline constexpr Work space_lone{"space-lone", "bytes/record"};
inline constexpr Work zstd_speed{"zstd-speed", "MiB/s"};
inline constexpr Work zstd_size{"zstd-size", "% of text"};

/// All benchmarks, in the order of the report.
inline constexpr std::array all{
    append_bulk, append_large, append_written, append_durable, append_durable_16, append_latency,
    scan_warm,   scan_cold,    deliver_raw,    deliver_json,   tail_latency,      tail_latency_spin,
    timers,      space_bulk,   space_lone,     zstd_speed,     zstd_size};

}  // namespace work

/// Measures the appends, the scans, the use of space, and `deliver_raw`.
Result<void> measure_storage(Arena& arena, const Systems& systems);
Result<void> measure_json_delivery(Arena& arena);
/// This function forks, so call it before measuring any system that leaves threads running.
Result<void> measure_tail_latency(Arena& arena);
Result<void> measure_timers(Arena& arena);
Result<void> measure_compression(Arena& arena, std::string_view text);
/// Measures memory use and the cost of opening and seeking, on four files: two sizes, each with two
/// numbers of keys. The sizes are `Settings::size_bytes` and a tenth of it. The numbers of keys are
/// `Settings::keys` and a thousandth of it.
Result<void> measure_growth(Arena& arena);

}  // namespace streamfile::bench
