#pragma once

#include <streamfile/app.hpp>
#include <streamfile/limits.hpp>
#include <streamfile/store.hpp>
#include <streamfile/subscriptions.hpp>
#include <streamfile/test_app.hpp>

#include "engine/threads/mutex.hpp"
#include "tests/support/must.hpp"
#include "tests/support/patience.hpp"
#include "tests/support/temp_dir.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <functional>
#include <random>

namespace streamfile {

void PrintTo(const Outcome& outcome, std::ostream* out);

namespace testing::runtime {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using Lines = std::vector<std::string>;

inline constexpr std::string_view retry_count = "x-ruststream-retry-count";

using testing::must;

/// Returns the error. For a success it returns a made-up error, which no test expects.
template <class T>
Error error_of(const Result<T>& result) {
    return result ? Error{ErrorCode::already_exists, "there was no error"} : result.error();
}

/// Returns a generator with GoogleTest's seed, and prints the flag that repeats the run.
std::mt19937_64 seeded_random();

/// A list of lines that any thread may add to and read.
class Journal {
public:
    void add(std::string_view line);
    [[nodiscard]] Lines lines() const;
    [[nodiscard]] std::string text() const;
    void wait_for(std::size_t count) const;

private:
    mutable detail::Mutex mutex_;
    Lines lines_ SF_GUARDED_BY(mutex_);
};

/// Collects the tokens of deferred messages, for the test to settle. Thread-safe.
class Tokens {
public:
    /// Returns a handler that defers every message and keeps its token here.
    std::function<Outcome(const Record&, Context&)> handler();
    /// Waits for the token of the message with this payload, and removes it.
    Token take(std::string_view payload);
    [[nodiscard]] std::size_t size() const;

private:
    mutable detail::Mutex mutex_;
    std::vector<Token> tokens_ SF_GUARDED_BY(mutex_);
};

class RuntimeTest : public ::testing::Test {
protected:
    /// Returns an app named `app`, whose log lines go to `log`.
    App make_app(std::chrono::milliseconds shutdown_timeout = 60s);
    /// Returns a handler that adds each payload to `seen`, and acks.
    std::function<Outcome(const Record&)> note();

    Journal log;
    Journal seen;
};

/// The fixture for one app under `TestApp`: in memory, on one thread and with a paused clock.
class PausedTest : public RuntimeTest {
protected:
    void start();
    void publish(std::string_view key, const Lines& payloads);
    void advance(std::chrono::nanoseconds duration) { must(test->advance(duration)); }
    [[nodiscard]] Lines published(std::string_view key) const;
    /// Returns each delivery as `PAYLOAD#ATTEMPT@MILLISECONDS`, with the time since the start.
    [[nodiscard]] Lines history(std::string_view key = "in") const;
    [[nodiscard]] SubscriptionStats stats() const { return app.stats().at(0); }

    Tokens tokens;
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{"unused.ss"});
    std::optional<TestApp> test;
};

/// The fixture for apps that run on their own threads, on a real file.
class FileTest : public RuntimeTest {
protected:
    void append(std::string_view key, const Lines& payloads) const;
    /// Appends the payloads "1" up to `count` to the key `in`. Unless `partitions` is 0, the
    /// partition key of each is its number modulo `partitions`.
    void append_numbers(std::size_t count, std::size_t partitions = 0) const;
    [[nodiscard]] Lines stored(std::string_view key) const;
    [[nodiscard]] SubscriptionInfo stored_subscription() const;
    /// Runs an app until it has nothing left to do.
    Result<void> run_until_idle(const std::function<void(FileBroker&)>& subscribe);

    TempDir directory;
    std::filesystem::path path = directory / "test.ss";
};

/// Returns the numbers from 1 to `count`, as text.
Lines numbers(std::size_t count);
Lines sorted(Lines lines);

}  // namespace testing::runtime
}  // namespace streamfile
