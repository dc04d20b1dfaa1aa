#include "tools/ctl/commit_pipeline.hpp"

#include "engine/store/handle.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <utility>

namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;

/// The most commits that may be outstanding. This many are enough to keep writing during a slow
/// sync.
constexpr std::size_t max_outstanding_commits = 64;

}  // namespace

CommitPipeline::CommitPipeline(Store store, Output* acks) : store_(std::move(store)), acks_(acks) {}

void CommitPipeline::add(const NewRecord& record, std::uint64_t line_number) {
    if (batch_.empty()) {
        gathered_.first_line = line_number;
        gathering_since_ = Clock::now();
    }
    if (acks_ != nullptr) gathered_.keys.append(record.key).push_back(' ');
    batch_.add(record);
    lines_.push_back(line_number);
    if (batch_.size_bytes() >= commit_bytes_) submit();
}

std::chrono::milliseconds CommitPipeline::input_timeout() const {
    // Wait 1 ms for more input, because even a busy producer leaves its pipe empty for brief
    // moments, and each of those would otherwise cause a commit and a sync. Do not wait once the
    // batch is 10 ms old, so that a steady trickle of input cannot hold records back.
    return !batch_.empty() && Clock::now() - gathering_since_ < 10ms ? 1ms : 0ms;
}

void CommitPipeline::submit() {
    while (!outstanding_.empty() && (outstanding_.size() >= max_outstanding_commits ||
                                     outstanding_.front().ticket->ready())) {
        wait_for_oldest();
    }
    if (batch_.empty() || failure_) return;
    Result<Ticket> ticket = store_.submit(batch_);
    // Splitting also finds the line whose `expected_last` fails, and stores the lines before it.
    const auto is_about_records = [](const Error& error) {
        return error.code == ErrorCode::limit_exceeded || error.code == ErrorCode::conflict;
    };
    if (!ticket && is_about_records(ticket.error()) && batch_.size() > 1 &&
        detail::Access::commit(batch_).view()) {
        return split();
    }
    outstanding_.push_back({std::exchange(gathered_, {}), std::move(ticket)});
    batch_.clear();
    lines_.clear();
    if (!outstanding_.back().ticket) {
        while (wait_for_oldest()) continue;
    }
}

void CommitPipeline::split() {
    const Batch whole = std::exchange(batch_, {});
    const std::vector<std::uint64_t> lines = std::exchange(lines_, {});
    gathered_ = {};
    commit_bytes_ = std::min(commit_bytes_, whole.size_bytes() / 2);
    const detail::CommitView view = *detail::Access::commit(whole).view();
    const std::span records = view.records;
    auto condition = view.conditions.begin();
    SF_ASSERT(records.size() == lines.size());
    for (std::size_t index = 0; index < records.size() && !failure_; ++index) {
        // Always end a commit halfway through the records, even if it has not reached
        // `commit_bytes_`. Each part then has fewer records than the whole, so splitting cannot go
        // on for ever.
        if (index == records.size() / 2) submit();
        const auto& [record, has_timestamp] = records[index];
        NewRecord again{record.key, record.payload, record.headers, record.partition_key,
                        has_timestamp ? std::optional{record.timestamp} : std::nullopt};
        again.deliver_at = deliver_at(record);
        if (condition != view.conditions.end() && condition->record == index) {
            again.idempotency_key = condition->idempotency_key;
            again.expected_last = condition->expected_last;
            ++condition;
        }
        add(again, lines[index]);
    }
    submit();
}

bool CommitPipeline::wait_for_oldest() {
    if (outstanding_.empty()) return false;
    const auto& [portion, ticket] = outstanding_.front();
    const auto committed = ticket.and_then(&Ticket::wait);
    if (committed) {
        acknowledged_records_ += committed->sequences.size();
        if (acks_ != nullptr) print_acks(portion.keys, *committed);
    } else if (!failure_) {
        const Error& error = committed.error();
        const bool unknown = error.code == ErrorCode::outcome_unknown;
        failure_ = {error.code, fmt::format("input from line {} on {}: {}", portion.first_line,
                                            unknown ? "may or may not be stored" : "is not stored",
                                            error.message)};
    }
    outstanding_.pop_front();
    return true;
}

void CommitPipeline::drain() {
    submit();
    while (wait_for_oldest()) continue;
}

void CommitPipeline::print_acks(std::string_view keys, const Committed& committed) {
    std::string line;
    for (const Sequence sequence : committed.sequences) {
        line = keys.substr(0, keys.find(' ') + 1);
        keys.remove_prefix(line.size());
        acks_->write(line.append(std::to_string(sequence)).append("\n"));
    }
    SF_ASSERT(keys.empty());
    acks_->flush();
}

}  // namespace streamfile::tools
