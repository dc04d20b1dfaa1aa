#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/file_broker/sources/retry_schedule.hpp"
#include "runtime/persistence/key_reader.hpp"

namespace streamfile::detail {

/// The source of a replay. It delivers what its keys held when the app started, and then ends. It
/// stores no state, so it works on a read-only file unless it has a dead-letter key or its
/// handler publishes or changes values.
class ReplaySource final : public Source {
public:
    ReplaySource(std::shared_ptr<SharedFile> file, Settings settings,
                 std::shared_ptr<Status> status);

    Result<void> start();

    bool next(Delivery& delivery) override;
    void resume() override;
    bool settle(Deliveries deliveries) override;
    [[nodiscard]] const Store* store() const override { return &file_->store(); }
    Result<bool> commit_with(Deliveries deliveries, Commit& commit) override;
    Result<void> check_effects(const CommitView& records) override;
    [[nodiscard]] Instant deadline() const override;
    [[nodiscard]] Result<MessageId> id_of(const Delivery& delivery) const override {
        return file_->id_of(delivery.record);
    }
    [[nodiscard]] Lag lag() const override;
    [[nodiscard]] bool can_seek() const override { return !is_pattern(settings_.key); }
    Result<void> close() override;

private:
    bool next_retry(Delivery& delivery);
    bool next_record(Delivery& delivery);
    /// Moves on to the next key of a pattern. Returns false if there is none.
    bool next_key();
    void end_if_done();
    Result<void> move_to(Position position);
    Result<void> write_effects(Deliveries deliveries);
    /// Carries out the retries and seeks of deliveries whose effects are written.
    void note_settled(Deliveries deliveries);

    // These are constant after `start`.
    std::shared_ptr<SharedFile> file_;
    Settings settings_;
    std::shared_ptr<Status> status_;

    // Only the thread that reads uses these.
    /// What is left to read of each key that has not been begun, last key first.
    std::vector<std::pair<std::string, KeyRange>> keys_;
    std::string key_;
    std::optional<Reader> reader_;
    KeyReader rereader_;
    /// The retry that `next` returned last. It is kept because that delivery's record may point
    /// into it.
    std::optional<RetrySchedule::Due> due_;
    /// The headers of the retry in `due_`, with the retry count brought up to date.
    Headers retry_headers_;

    /// The sequence after the last one that the present key held at the start.
    std::atomic<Sequence> end_{0};
    /// How many records `keys_` holds.
    std::atomic<std::uint64_t> later_records_{0};
    /// The next sequence to read. It is past `end_` once the reader has found no more.
    std::atomic<Sequence> cursor_{0};
    /// How many messages are in flight.
    std::atomic<std::size_t> unsettled_{0};
    /// Set when the first retry is scheduled. Until then, `next` does not look for due retries,
    /// which saves a lock and a reading of the clock for each message.
    std::atomic<bool> has_retried_{false};
    std::atomic<bool> closed_{false};

    mutable Mutex mutex_;
    RetrySchedule retries_ SF_GUARDED_BY(mutex_);
    /// The target of a seek that `resume` has yet to carry out.
    std::optional<Position> seek_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
