#pragma once

#include "tools/cli/output.hpp"

#include <streamfile/store.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::tools {

/// Gathers records from lines of input into commits. It keeps several commits outstanding, and
/// collects their results in order. After a failure it submits no more. Not thread-safe.
class CommitPipeline {
public:
    /// Unless `acks` is null, prints `KEY SEQUENCE` there for each record once it is acknowledged.
    CommitPipeline(Store store, Output* acks);

    /// Adds a record that has passed `check_record`. Submits a commit when enough have gathered.
    void add(const NewRecord& record, std::uint64_t line_number);

    /// How long the caller should wait for more input before it submits what has gathered.
    [[nodiscard]] std::chrono::milliseconds input_timeout() const;

    /// Submits the gathered records as a commit. It waits first if too many commits are
    /// outstanding.
    void submit();

    /// Waits for the oldest outstanding commit, and records its result. Returns false if there is
    /// none.
    bool wait_for_oldest();

    /// Submits the gathered records, and waits for all outstanding commits.
    void drain();

    /// The error of the first commit that failed. Its message names that commit's first line of
    /// input.
    [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }
    [[nodiscard]] std::uint64_t acknowledged_records() const { return acknowledged_records_; }

private:
    using Clock = std::chrono::steady_clock;

    /// The part of the input that one commit holds.
    struct Portion {
        std::uint64_t first_line = 0;
        /// The keys of the commit's records, in order, with a space after each. This is filled only
        /// if acks are printed.
        std::string keys;
    };

    struct OutstandingCommit {
        Portion portion;
        Result<Ticket> ticket;
    };

    /// Submits the gathered records as several smaller commits, after the store has refused them
    /// together.
    void split();
    void print_acks(std::string_view keys, const Committed& committed);

    Store store_;
    Output* acks_;
    Batch batch_;
    Portion gathered_;
    /// The line number of each record in `batch_`.
    std::vector<std::uint64_t> lines_;
    /// The batch is submitted when it reaches this size. `split` lowers it.
    std::size_t commit_bytes_ = std::size_t{1} << 20;
    Clock::time_point gathering_since_;
    std::deque<OutstandingCommit> outstanding_;
    std::optional<Error> failure_;
    std::uint64_t acknowledged_records_ = 0;
};

}  // namespace streamfile::tools
