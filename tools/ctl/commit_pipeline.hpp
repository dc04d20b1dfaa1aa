#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/store.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

namespace streamfile::tools {

/// Gathers records from lines of input into commits, keeps several commits in flight, and accounts
/// for each in order. After a failure it commits no more.
class CommitPipeline {
public:
    /// With `acks`, prints `KEY SEQUENCE` there for each record once it is acknowledged.
    CommitPipeline(Store store, Output* acks);

    /// Takes a record that has passed `check`. Starts a commit when enough have gathered.
    void add(const NewRecord& record, std::uint64_t line_number);

    /// How long to wait for more input before calling it a pause.
    [[nodiscard]] std::chrono::milliseconds patience() const;

    /// Starts a commit of what has gathered.
    void submit();

    /// Waits for the oldest commit in flight. False if there is none.
    bool settle_oldest();

    /// Commits what has gathered, and waits for everything.
    void drain();

    /// The first commit that failed. The message names its lines.
    [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
    [[nodiscard]] std::uint64_t acknowledged_records() const { return acknowledged_records_; }

private:
    using Clock = std::chrono::steady_clock;

    /// The part of the input that one commit holds.
    struct Portion {
        std::uint64_t first_line = 0;
        /// Each record's key and a space, if acks are wanted.
        std::string keys;
    };

    struct InFlight {
        Portion portion;
        Result<Ticket> ticket;
    };

    void print_acks(std::string_view keys, const Committed& committed);

    Store store_;
    Output* acks_;
    Batch batch_;
    Portion gathered_;
    Clock::time_point gathering_since_;
    std::deque<InFlight> in_flight_;
    std::optional<Error> failure_;
    std::uint64_t acknowledged_records_ = 0;
};

}  // namespace streamfile::tools
