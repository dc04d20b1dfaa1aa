#pragma once

#include "bench/harness/figures.hpp"

#include <streamfile/error.hpp>

#include <functional>

// What a process has used, and a way to measure something in a process of its own.
namespace streamfile::bench {

/// Returns how many KiB `call` reads: the greater of what it asks of the kernel, and what the
/// kernel fetches from the device.
Result<double> kib_read_by(const std::function<Result<void>()>& call);
/// Returns how many system calls `call` makes to read.
Result<double> reads_by(const std::function<Result<void>()>& call);
/// The most memory that this process has had, in MiB.
Result<double> peak_mib();
/// How many threads this process has now.
Result<double> thread_count();
/// The processor time that all threads of this process have used.
Result<Seconds> processor_time();

/// Runs `body` in a child process, and returns its result. The child then ends as if it had been
/// killed.
Result<double> in_child(const std::function<Result<double>()>& body);

}  // namespace streamfile::bench
