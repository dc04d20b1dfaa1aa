#include "bench/harness/process_figures.hpp"

#include "bench/harness/child_process.hpp"
#include "bench/harness/raw_file.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <array>
#include <charconv>

namespace streamfile::bench {
namespace {

struct ReadCounts {
    std::uint64_t asked_bytes = 0;
    std::uint64_t fetched_bytes = 0;
    std::uint64_t calls = 0;
};

Result<ReadCounts> read_counts() {
    std::array<char, 1024> buffer{};
    const std::string_view text =
        SF_TRY(SF_TRY(RawFile::open("/proc/self/io", O_RDONLY)).read(0, buffer));
    const auto field = [&](std::string_view name) {
        const std::string_view rest = text.substr(text.find(name) + name.size());
        std::uint64_t count = 0;
        std::from_chars(rest.begin(), rest.end(), count);
        return count;
    };
    return ReadCounts{field("rchar: "), field("\nread_bytes: "), field("syscr: ")};
}

Result<ReadCounts> read_counts_of(const std::function<Result<void>()>& call) {
    const ReadCounts before = SF_TRY(read_counts());
    SF_TRY(call());
    const ReadCounts after = SF_TRY(read_counts());
    return ReadCounts{after.asked_bytes - before.asked_bytes,
                      after.fetched_bytes - before.fetched_bytes, after.calls - before.calls};
}

}  // namespace

Result<double> kib_read_by(const std::function<Result<void>()>& call) {
    const ReadCounts counts = SF_TRY(read_counts_of(call));
    return static_cast<double>(std::max(counts.asked_bytes, counts.fetched_bytes)) / 1024;
}

Result<double> reads_by(const std::function<Result<void>()>& call) {
    return static_cast<double>(SF_TRY(read_counts_of(call)).calls);
}

Result<double> peak_mib() {
    rusage usage{};
    if (::getrusage(RUSAGE_SELF, &usage) < 0) return tools::errno_failure(errno, "find the memory");
    return static_cast<double>(usage.ru_maxrss) / 1024;
}

Result<double> thread_count() {
    // The folder has a link for each thread, and two more.
    struct stat status{};
    if (::stat("/proc/self/task", &status) < 0) return tools::errno_failure(errno, "count threads");
    return static_cast<double>(status.st_nlink - 2);
}

Result<Seconds> processor_time() {
    timespec used{};
    if (::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) < 0)
        return tools::errno_failure(errno, "find the processor time");
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

Result<double> in_child(const std::function<Result<double>()>& body) {
    const ChildProcess child =
        SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) -> Result<void> {
            return parent.send(SF_TRY(body()));
        }));
    return child.receive<double>();
}

}  // namespace streamfile::bench
