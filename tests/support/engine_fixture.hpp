#pragma once

#include <streamfile/inspect.hpp>
#include <streamfile/store.hpp>

#include "engine/inspect/frames.hpp"
#include "engine/io/paused_clock.hpp"
#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "tests/support/must.hpp"
#include "tests/support/patience.hpp"
#include "tests/support/tapped_disk.hpp"
#include "tests/support/temp_dir.hpp"

#include <gmock/gmock.h>
#include <functional>

// The fixture and the helpers of the engine's tests.
namespace streamfile::testing {

using Lines = std::vector<std::string>;

template <class T>
std::optional<ErrorCode> code_of(const Result<T>& result) {
    return result ? std::nullopt : std::optional{result.error().code};
}

/// Reads to the end, and returns a line for each step. A record gives "key sequence payload".
/// Damage gives "lost key first-last", or just "lost" if the keys are unknown. Records that
/// retention has freed give "freed key first-last".
Lines drain(Reader& reader);
Lines drain(Result<Reader> reader);

/// Returns incompressible bytes that depend only on the seed.
std::string noise(std::uint64_t seed, std::size_t size_bytes);

/// Returns a batch of `count` records of noise, whose seeds count up from `first`.
Batch noise_batch(std::string_view key, Sequence first, std::size_t count, std::size_t size_bytes);
/// Reads to the end and returns the last sequence. Throws unless the sequences count up from
/// `first` and each payload is the noise that has its sequence as the seed.
Sequence check_noise(Result<Reader> reader, std::size_t size_bytes, Sequence first = 1);

/// Appends `count` records that `check_noise` accepts, `commit_count` of them in each commit.
void append_noise(Store& store, std::string_view key, std::size_t count, std::size_t size_bytes,
                  std::size_t commit_count = 1);

/// Returns the key's range of sequences, after catching up with other writers.
detail::KeyRange range_of(const Store& store, std::string_view key);
/// Stores a pin that keeps the key's records from `sequence` on, as a subscription does.
void pin(Store& store, std::string_view key, std::string_view owner, Sequence sequence);

/// Collects a store's log lines, each as "level: message". Thread-safe.
class KeptLog {
public:
    [[nodiscard]] LogSink sink();
    [[nodiscard]] Lines lines() const;

private:
    mutable detail::Mutex mutex_;
    Lines lines_ SF_GUARDED_BY(mutex_);
};

/// The fixture of the engine's tests. Each test gets the path of a file that does not exist yet,
/// and runs twice: with io_uring and with plain system calls.
class Engine : public ::testing::TestWithParam<IoPath> {
protected:
    Result<Store> try_open(StoreOptions options = {});
    Store open(const StoreOptions& options = {}) { return must(try_open(options)); }
    /// Opens a store with no background threads, so that it syncs and writes only when the test
    /// calls it.
    Store open_without_threads(StoreOptions options = {});
    /// Opens a store with no background threads on the paused `clock`. Its background work runs
    /// only in `pass_time`.
    Store open_paused(StoreOptions options = {});
    void pass_time(const Store& store, std::chrono::seconds time);
    Lines read_all() { return drain(open({.read_only = true}).read_all()); }

    /// Runs `work` on a store, and then leaves the file as if the process had been killed.
    void write_and_die(const std::function<void(Store&)>& work);
    std::vector<detail::FrameInfo> frames(detail::FrameInfo::Kind kind);
    /// Flips one bit of the file's byte at this offset.
    void flip(std::uint64_t offset_bytes);
    std::uint64_t disk_bytes() { return must(info(open({.read_only = true}))).disk_bytes; }
    Lines damage() { return must(verify(open({.read_only = true}))).damage; }

    /// For the stores that are opened from now on.
    detail::Tuning tuning;
    TempDir directory;
    std::filesystem::path path = directory / "test.ss";
    std::shared_ptr<TappedDisk> disk = std::make_shared<TappedDisk>();
    std::shared_ptr<detail::PausedClock> clock = std::make_shared<detail::PausedClock>();
};

}  // namespace streamfile::testing
