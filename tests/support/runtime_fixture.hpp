#pragma once

#include <streamfile/app.hpp>
#include <streamfile/limits.hpp>
#include <streamfile/store.hpp>
#include <streamfile/subscriptions.hpp>
#include <streamfile/test_app.hpp>

#include "tests/support/temp_dir.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <functional>
#include <mutex>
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

/// The value, or an exception with the error's message, which fails the test.
template <class T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message};
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

/// The error, or one that no test expects.
template <class T>
Error error_of(const Result<T>& result) {
    return result ? Error{ErrorCode::already_exists, "there was no error"} : result.error();
}

/// Waits for another thread or process to make the condition hold, and throws after a minute.
void eventually(const std::function<bool()>& condition);

/// Seeded from GoogleTest's seed, which it prints for `--gtest_random_seed`.
std::mt19937_64 seeded_random();

/// Lines that any thread may add to.
class Journal {
public:
    void add(std::string_view line);
    [[nodiscard]] Lines lines() const;
    [[nodiscard]] std::string text() const;
    void wait_for(std::size_t count) const;

private:
    mutable std::mutex mutex_;
    Lines lines_;
};

/// Tokens that any thread may add to.
class Tokens {
public:
    /// A handler that defers every message.
    std::function<Outcome(const Record&, Context&)> handler();
    /// Waits for the token of the message with this payload.
    Token take(std::string_view payload);
    [[nodiscard]] std::size_t size() const;

private:
    mutable std::mutex mutex_;
    std::vector<Token> tokens_;
};

class RuntimeTest : public ::testing::Test {
protected:
    /// An app named `app` that logs to `log`.
    App make_app(std::chrono::milliseconds shutdown_timeout = 60s);
    /// A handler that notes each payload in `seen`, and acks.
    std::function<Outcome(const Record&)> note();

    Journal log;
    Journal seen;
};

/// An app over memory, with a paused clock.
class PausedTest : public RuntimeTest {
protected:
    void start();
    void publish(std::string_view key, const Lines& payloads);
    void advance(std::chrono::nanoseconds duration) { must(test->advance(duration)); }
    [[nodiscard]] Lines published(std::string_view key) const;
    /// Each delivery as `PAYLOAD#ATTEMPT@MILLISECONDS`.
    [[nodiscard]] Lines history(std::string_view key = "in") const;
    [[nodiscard]] SubscriptionStats stats() const { return app.stats().at(0); }

    Tokens tokens;
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{"unused.ss"});
    std::optional<TestApp> test;
};

/// Apps with threads, on a real file.
class FileTest : public RuntimeTest {
protected:
    void append(std::string_view key, const Lines& payloads) const;
    /// Appends "1" up to `count`, each with itself modulo `partitions` as its partition key.
    void append_numbers(std::size_t count, std::size_t partitions = 0) const;
    [[nodiscard]] Lines stored(std::string_view key) const;
    [[nodiscard]] SubscriptionInfo stored_subscription() const;
    /// Runs an app until it has nothing left to do.
    Result<void> run_until_idle(const std::function<void(FileBroker&)>& subscribe);

    TempDir directory;
    std::filesystem::path path = directory / "test.ss";
};

/// "1" up to `count`.
Lines numbers(std::size_t count);

}  // namespace testing::runtime
}  // namespace streamfile
