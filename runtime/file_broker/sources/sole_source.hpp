#pragma once

#include "runtime/file_broker/sources/durable_source.hpp"

namespace streamfile::detail {

/// The source of a stored subscription that one app runs at a time, and so reads all of.
class SoleSource final : public DurableSource {
public:
    explicit SoleSource(Parts parts);

    bool next(Delivery& delivery) override;
    Reading read_parked(std::string_view key, Sequences& sequences, Delivery& delivery) override;
    Sequence pass_over_key(const Delivery& delivery) override;
    bool may_deliver(const Delivery& delivery) override;

private:
    Result<void> start_over(const StoredSubscription& stored) override;
    void free_buffers() override;

    /// Whether a woken message could overtake an earlier one of its lane, because `fresh_` has not
    /// yet passed all that it had read before it started over.
    bool is_behind();
    /// Reads the first message among these sequences with `again_`, and returns where that stands.
    std::pair<Reading, Sequence> read_again(std::string_view key, Sequences sequences,
                                            Delivery& delivery);
    /// Reads the next of the messages that have been woken.
    Reading next_woken(Delivery& delivery);
    /// Points `fresh_` at a pattern's next stretch. Returns `none` if there is none now.
    Reading find_stretch();
    /// Does that for the key's records up to `end`. If that is 0, it is for those that an earlier
    /// search has found.
    Result<void> open(std::string_view key, Sequence end);

    // Only the thread that reads uses these.
    /// Reads each message for the first time.
    MessageReader fresh_;
    /// The waits that the key of `fresh_` had when it was opened lie below this.
    Sequence fresh_waits_end_ = 0;
    /// Reads parked messages, and those that have been woken. It is made when it is needed.
    std::unique_ptr<MessageReader> again_;
    /// What is left of the run of woken messages that is being read.
    std::optional<KeyRun> woken_;
    bool was_last_woken_ = false;
    bool is_behind_ = false;
    /// For a pattern, where the file ended when it started over.
    WalkPlace end_at_start_;
    /// Set for a pattern.
    std::unique_ptr<PatternSearch> search_;
    /// How often an operator had moved the subscription when the search began.
    std::uint64_t moves_ = 0;
};

}  // namespace streamfile::detail
