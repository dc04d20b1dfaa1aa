#pragma once

#include "runtime/file_broker/members/member_search.hpp"
#include "runtime/file_broker/sources/durable_source.hpp"

namespace streamfile::detail {

/// The source of one member of a shared subscription. When a worker asks for a message and none is
/// left, it claims as many as the handlers get through in a few milliseconds. So slow jobs spread
/// one by one, and quick ones cost little.
class SharedSource final : public DurableSource {
public:
    explicit SharedSource(Parts parts);

    bool next(Delivery& delivery) override;
    bool may_deliver(const Delivery& delivery) override;
    bool settle(Deliveries deliveries) override;
    void note_failure() override;
    [[nodiscard]] bool can_seek() const override { return false; }
    [[nodiscard]] Instant deadline() const override;
    [[nodiscard]] std::unique_ptr<RateGate> shared_rate_gate() override;

private:
    Result<void> start_over(const StoredSubscription& stored) override;
    void free_buffers() override { reader_.rest(); }

    /// Claims more messages, in the commit of what is settled so far. Returns `none` if no message
    /// is free.
    Reading claim();
    [[nodiscard]] std::chrono::nanoseconds claim_time() const;
    /// How many messages to claim, going by how long the last claim took.
    [[nodiscard]] Candidates::Limits next_limits(Instant now) const;
    Result<std::list<UnreadClaim::Run>> choose(SubscriptionEdit& edit, Candidates::Limits limits);

    // Only the thread that reads uses these.
    MessageReader reader_;
    /// The lane of the run that `reader_` is at.
    LaneId lane_ = LaneId::none;
    std::unique_ptr<MemberSearch> search_;
    Instant claimed_at_;
    std::size_t read_since_claim_ = 0;
    /// Whether the last claim has got fewer messages than it wanted.
    bool was_short_ = true;

    std::atomic<Instant> deadline_{Instant::max()};

    /// A lane whose first message waits for a retry is left to whichever member is free by then.
    /// Its messages are listed here while this one gives them back.
    Mutex mutex_;
    std::set<std::pair<std::string, LaneId>> waiting_lanes_ SF_GUARDED_BY(mutex_);
    std::atomic<bool> has_waiting_lanes_{false};
};

}  // namespace streamfile::detail
