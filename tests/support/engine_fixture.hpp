#pragma once

#include <streamfile/inspect.hpp>
#include <streamfile/store.hpp>

#include "engine/inspect/frames.hpp"
#include "engine/io/paused_clock.hpp"
#include "engine/store/handle.hpp"
#include "tests/support/tapped_disk.hpp"
#include "tests/support/temp_dir.hpp"

#include <gmock/gmock.h>
#include <functional>
#include <mutex>

// The vocabulary of the engine's tests.
namespace streamfile::testing {

using Lines = std::vector<std::string>;

/// The value, or an exception with the error's message.
template <class T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message};
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <class T>
std::optional<ErrorCode> code_of(const Result<T>& result) {
    return result ? std::nullopt : std::optional{result.error().code};
}

/// Reads to the end. A record is "key sequence payload", a loss is "lost key first-last", and one
/// of unknown keys is "lost". What retention took is "freed key first-last".
Lines drain(Reader& reader);
Lines drain(Result<Reader> reader);

/// Incompressible bytes that depend on the seed alone.
std::string noise(std::uint64_t seed, std::size_t size_bytes);

/// Adds `count` records of noise, seeded by the numbers from `first` on.
Batch noise_batch(std::string_view key, Sequence first, std::size_t count, std::size_t size_bytes);
/// Reads such records to the end, expects each to be right, and gives the last sequence.
Sequence check_noise(Result<Reader> reader, std::size_t size_bytes, Sequence first = 1);

/// Appends `count` more such records, in commits of `commit_count`.
void append_noise(Store& store, std::string_view key, std::size_t count, std::size_t size_bytes,
                  std::size_t commit_count = 1);

/// As of now.
detail::KeyRange range_of(const Store& store, std::string_view key);
/// Holds a key from `sequence` on, as a subscription does.
void pin(Store& store, std::string_view key, std::string_view owner, Sequence sequence);

/// Waits until `condition` holds, and throws after a minute.
void eventually(const std::function<bool()>& condition);

/// Keeps what a store logs, as "level: message".
class KeptLog {
public:
    [[nodiscard]] LogSink sink();
    [[nodiscard]] Lines lines() const;

private:
    mutable std::mutex mutex_;
    Lines lines_;
};

/// A path for a file, on each of the two I/O paths.
class Engine : public ::testing::TestWithParam<IoPath> {
protected:
    Result<Store> try_open(StoreOptions options = {});
    Store open(const StoreOptions& options = {}) { return must(try_open(options)); }
    /// With no thread, nothing is synced or recorded behind the test's back.
    Store open_without_threads(StoreOptions options = {});
    /// The same on `clock`, so that background work is done only in `pass_time`.
    Store open_paused(StoreOptions options = {});
    void pass_time(const Store& store, std::chrono::seconds time);
    Lines read_all() { return drain(open({.read_only = true}).read_all()); }

    /// Runs `work`, and leaves the file as a kill at its end would.
    void write_and_die(const std::function<void(Store&)>& work);
    std::vector<detail::FrameInfo> frames(detail::FrameInfo::Kind kind);
    void flip(std::uint64_t offset_bytes);
    std::uint64_t disk_bytes() { return must(info(open({.read_only = true}))).disk_bytes; }
    Lines damage() { return must(verify(open({.read_only = true}))).damage; }

    TempDir directory;
    std::filesystem::path path = directory / "test.ss";
    std::shared_ptr<TappedDisk> disk = std::make_shared<TappedDisk>();
    std::shared_ptr<detail::PausedClock> clock = std::make_shared<detail::PausedClock>();
};

}  // namespace streamfile::testing
