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
inline constexpr Work scan_lone{"scan-lone", "MiB/s"};
inline constexpr Work hash_warm{"hash-warm", "MiB/s"};
inline constexpr Work deliver_raw{"deliver-raw", "MiB/s"};
inline constexpr Work deliver_json{"deliver-json", "records/s"};
inline constexpr Work tail_latency{"tail-latency", "us"};
inline constexpr Work tail_latency_spin{"tail-latency-spin", "us"};
inline constexpr Work reader_spin{"reader-spin", "us"};
inline constexpr Work timers{"timers", "timers/s"};
inline constexpr Work space_bulk{"space-bulk", "bytes/record"};
inline constexpr Work space_lone{"space-lone", "bytes/record"};
inline constexpr Work zstd_speed{"zstd-speed", "MiB/s"};
inline constexpr Work zstd_size{"zstd-size", "% of text"};

/// The benchmarks of `ssbench disk` and `ssbench compare`, in the order of the report.
inline constexpr std::array all{
    append_bulk,    append_large, append_written, append_durable,    append_durable_16,
    append_latency, scan_warm,    scan_cold,      scan_lone,         hash_warm,
    deliver_raw,    deliver_json, tail_latency,   tail_latency_spin, reader_spin,
    timers,         space_bulk,   space_lone,     zstd_speed,        zstd_size};

inline constexpr Work memory{"memory", "MiB"};
inline constexpr Work open_killed{"open-killed", "KiB"};
inline constexpr Work open_closed{"open-closed", "KiB"};
inline constexpr Work seek_sequence{"seek-sequence", "KiB"};
inline constexpr Work seek_time{"seek-time", "KiB"};
inline constexpr Work read_key{"read-key", "% of file"};
inline constexpr Work one_key_read{"one-key-read", "KiB"};
inline constexpr Work one_key_memory{"one-key-memory", "MiB"};
inline constexpr Work worst_append{"worst-append", "ms"};
inline constexpr Work full_disk{"full-disk", "ms"};
inline constexpr Work append_reads{"append-reads", "reads"};
inline constexpr Work compact_time{"compact-time", "ms"};
inline constexpr Work compact_stall{"compact-stall", "ms"};
inline constexpr Work commit_memory{"commit-memory", "MiB"};
inline constexpr Work value_load{"value-load", "values/s"};
inline constexpr Work value_read{"value-read", "values/s"};
inline constexpr Work value_write{"value-write", "values/s"};

/// The benchmarks of `ssbench growth`.
inline constexpr std::array of_growth{
    memory,        open_killed,    open_closed,  seek_sequence, seek_time,    read_key,
    one_key_read,  one_key_memory, worst_append, full_disk,     append_reads, compact_time,
    compact_stall, commit_memory,  value_load,   value_read,    value_write};

inline constexpr Work shared_append{"shared-append", "records/s"};
inline constexpr Work longest_wait{"longest-wait", "ms"};
inline constexpr Work least_share{"least-share", "% of fair"};
inline constexpr Work waiter_cpu{"waiter-cpu", "% of a core"};
inline constexpr Work wake_latency{"wake-latency", "us"};

/// The benchmarks of `ssbench sharing`.
inline constexpr std::array of_sharing{shared_append, longest_wait, least_share, waiter_cpu,
                                       wake_latency};

inline constexpr Work relay{"relay", "records/s"};
inline constexpr Work app_threads{"app-threads", "threads"};
inline constexpr Work app_memory{"app-memory", "MiB"};
inline constexpr Work key_latency{"key-latency", "us"};
inline constexpr Work settlement_bytes{"settlement-bytes", "bytes"};

/// The benchmarks of `ssbench subscriptions`.
inline constexpr std::array of_subscriptions{relay, app_threads, app_memory, key_latency,
                                             settlement_bytes};

inline constexpr Work waiting_memory{"waiting-memory", "MiB"};
inline constexpr Work waiting_start{"waiting-start", "KiB"};
inline constexpr Work overdue_time{"overdue-time", "ms"};
inline constexpr Work overdue_read{"overdue-read", "MiB"};
inline constexpr Work shared_rate{"shared-rate", "records/s"};
inline constexpr Work uneven_jobs{"uneven-jobs", "% of ideal"};
inline constexpr Work handover{"handover", "ms"};

/// The benchmarks of `ssbench jobs`.
inline constexpr std::array of_jobs{waiting_memory, waiting_start, overdue_time, overdue_read,
                                    shared_rate,    uneven_jobs,   handover};

inline constexpr Work replicated_rate{"replicated-rate", "MiB/s"};
inline constexpr Work replica_lag{"replica-lag", "ms"};
inline constexpr Work replica_bytes{"replica-bytes", "% of payloads"};
inline constexpr Work replica_memory{"replica-memory", "MiB"};
inline constexpr Work restore_speed{"restore-speed", "MiB/s"};

/// The benchmarks of `ssbench replication`.
inline constexpr std::array of_replication{replicated_rate, replica_lag, replica_bytes,
                                           replica_memory, restore_speed};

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
/// Measures what one key, retention, compaction and a large commit cost among many keys.
Result<void> measure_many_keys(Arena& arena);
/// Measures many processes that write to one file, and many that wait on it.
Result<void> measure_sharing(Arena& arena);
/// Measures handlers that publish each message again, in streamfile and in the peers that are
/// built.
Result<void> measure_relay(Arena& arena);
/// Measures an app with one subscription, with a hundredth of `Settings::keys` of them, and with a
/// pattern over all those keys.
Result<void> measure_many_subscriptions(Arena& arena);
/// Measures what a settlement stores while a tenth of `Settings::keys` messages stay unsettled.
Result<void> measure_settlement_bytes(Arena& arena);
/// Measures what ten times `Settings::keys` waiting messages cost, and how fast `Settings::keys`
/// overdue ones are handled.
Result<void> measure_waiting(Arena& arena);
/// Measures processes that share a subscription.
Result<void> measure_competing(Arena& arena);
/// Measures a replicator that follows a writer to a folder, and a restore from there.
Result<void> measure_replication(Arena& arena);
/// Measures the reading and writing of ten times `Settings::keys` values.
Result<void> measure_values(Arena& arena, const Systems& systems);

}  // namespace streamfile::bench
