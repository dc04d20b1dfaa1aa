#include "runtime/stdio_broker/stage.hpp"

#include "format/errors/try.hpp"
#include "format/pipe/pipe_line.hpp"
#include "format/text/pattern.hpp"
#include "runtime/delivery/retry_headers.hpp"

namespace streamfile::detail {
namespace {

using Action = Settlement::Action;

/// Reading pauses when the queues hold this many bytes, and resumes when they are down to half.
constexpr std::size_t full_queue_bytes = std::size_t{2} << 20;
constexpr std::size_t hand_over_bytes = std::size_t{128} << 10;

Result<void> check_for_pipe(const Settings& settings, const StdioBrokerOptions& options) {
    if (settings.replay || settings.start != Position::beginning()) {
        return fail(ErrorCode::invalid_argument,
                    "a pipe is read once, from where it is: remove replay and start_at");
    }
    if (is_pattern(settings.key)) {
        return fail(ErrorCode::invalid_argument,
                    "only a file has patterns: subscribe to each key of the pipe by name");
    }
    if (!settings.out_retry_key && !options.loopback && !settings.retries_in_order) {
        return fail(ErrorCode::invalid_argument,
                    "a stage does not read its own output, so say where its retry copies go: add "
                    ".out_retry(\"{}.retry\") for a later stage to read, or set "
                    "StdioBrokerOptions::loopback",
                    settings.key);
    }
    return {};
}

}  // namespace

/// The `Source` of one subscription of the stage. It hands the messages of that subscription's
/// inbox to the dispatcher.
class Stage::InboxSource final : public Source {
public:
    InboxSource(std::shared_ptr<Stage> stage, Inbox& inbox)
        : stage_(std::move(stage)), inbox_(inbox) {}

    bool next(Delivery& delivery) override {
        current_ = stage_->take(inbox_);
        if (!current_) return false;
        delivery.record = current_->record->view();
        delivery.attempt = piped_attempt(delivery.record.headers);
        delivery.tag = current_->number;
        return true;
    }
    bool settle(Deliveries deliveries) override { return stage_->settle(inbox_, deliveries); }

    [[nodiscard]] bool can_seek() const override { return false; }
    [[nodiscard]] bool expects_more() const override { return !stage_->input_ended_; }
    [[nodiscard]] Result<MessageId> id_of(const Delivery& delivery) const override {
        return MessageId{stage_->run_id_, std::string{delivery.record.key}, delivery.tag};
    }
    [[nodiscard]] Lag lag() const override {
        const Lock lock{stage_->mutex_};
        return {inbox_.queue.size() + inbox_.taken.size(), inbox_.waiting_copies};
    }

private:
    std::shared_ptr<Stage> stage_;
    Inbox& inbox_;
    /// Owns the bytes that the latest delivery's record points to. They stay valid until the next
    /// call of `next`, even if the message is settled before then.
    std::optional<Message> current_;
};

Stage::Stage(const StdioBrokerOptions& options, std::shared_ptr<PipeOutput> output,
             const AppEnvironment& environment, std::string run_id)
    : Task({}),
      options_(options),
      output_(std::move(output)),
      clock_(environment.engine.clock),
      control_(environment.control),
      run_id_(std::move(run_id)),
      wheel_(clock_->now()) {
    output_->add_wakeup(shared_wakeup());
    output_->add_wakeup(room_wakeup_);
}

Result<std::shared_ptr<Source>> Stage::subscribe(const Settings& settings,
                                                 std::shared_ptr<Status> status) {
    SF_TRY(check_for_pipe(settings, options_));
    output_->add_wakeup(status->wakeup());
    status->also_notify(shared_wakeup());
    status->run();
    Inbox& inbox = inboxes_.emplace_back(Inbox{settings, std::move(status)});
    by_key_[settings.key].push_back(&inbox);
    return std::make_shared<InboxSource>(shared_from_this(), inbox);
}

void Stage::accept(Record record, std::optional<Sequence> sequence) {
    SF_ASSERT(!input_ended_);
    SF_ASSERT(record.key.empty() || reads(record.key));
    const auto give = [&](Inbox& inbox) {
        record.key = inbox.settings.key;
        record.sequence = inbox.last_sequence = sequence.value_or(inbox.last_sequence + 1);
        inbox.arrived.push_back(std::make_shared<OwnedRecord>(record));
        arrived_bytes_ += cost_bytes(record);
    };
    if (record.key.empty()) {
        for (Inbox& inbox : inboxes_) give(inbox);
    } else {
        for (Inbox* inbox : by_key_.find(record.key)->second) give(*inbox);
    }
    if (arrived_bytes_ >= hand_over_bytes) hand_over();
}

void Stage::hand_over() {
    if (std::exchange(arrived_bytes_, 0) == 0) return;
    const Lock lock{mutex_};
    for (Inbox& inbox : inboxes_) {
        for (auto& record : inbox.arrived) enqueue(inbox, std::move(record));
        inbox.arrived.clear();
    }
    flush();
}

void Stage::end_input() {
    SF_ASSERT(arrived_bytes_ == 0);
    input_ended_ = true;
    for (const Inbox& inbox : inboxes_) inbox.status->wakeup()->notify();
    wakeup().notify();
}

bool Stage::has_room() {
    return queued_bytes_ < full_queue_bytes && waiting_bytes_ <= options_.waiting_bytes &&
           !output_->is_full();
}

Result<Stage::Sent> Stage::publish(const Commit& records) {
    const CommitView view = SF_TRY(records.view());
    const Lock lock{mutex_};
    if (closed_) return fail(ErrorCode::closed, "the stage has stopped");
    Sent sent;
    for (const PendingRecord& pending : view.records) {
        sent.committed.sequences.push_back(send(pending));
    }
    sent.mark = flush();
    return sent;
}

Step Stage::step(Instant now, std::size_t limit) {
    const Lock lock{mutex_};
    Step step{send_due(control_->stopping() ? Instant::max() : now, limit), {}};
    step.next = control_->stopping() && !waiting_.empty() ? now : wheel_.next_deadline();
    for (Inbox& inbox : inboxes_) {
        if (inbox.status->is_halted()) pass_queue_on(inbox);
    }
    flush();
    // End the subscriptions only once all output is written. Ending them stops the app, and a
    // stopping app waits only a limited time for the next process in the pipeline to read. So
    // ending them earlier could lose lines.
    if (!is_done() || !output_->is_drained()) return step;
    for (const Inbox& inbox : inboxes_) inbox.status->end();
    return step;
}

void Stage::close() {
    SF_ASSERT(control_->stopping());
    const Lock lock{mutex_};
    closed_ = true;
    for (Inbox& inbox : inboxes_) {
        for (const auto& [number, record] : std::exchange(inbox.taken, {})) {
            pass_on(inbox, record->view());
        }
        pass_queue_on(inbox);
    }
    flush();
}

std::optional<Stage::Message> Stage::take(Inbox& inbox) {
    if (output_->is_full()) return std::nullopt;
    const Lock lock{mutex_};
    if (inbox.queue.empty()) return std::nullopt;
    Message message = dequeue(inbox);
    inbox.taken.emplace_hint(inbox.taken.end(), message.number, message.record);
    return message;
}

bool Stage::settle(Inbox& inbox, Deliveries deliveries) {
    const Lock lock{mutex_};
    if (closed_) return false;
    for (const Delivery* delivery : deliveries) {
        if (delivery->settlement.stays_in_lane) continue;
        settle(inbox, *delivery);
        inbox.taken.erase(delivery->tag);
    }
    flush();
    if (is_done()) wakeup().notify();
    return true;
}

void Stage::settle(Inbox& inbox, const Delivery& delivery) {
    const Settlement& settlement = delivery.settlement;
    Record record = delivery.record;
    if (const Commit* published = delivery.published()) {
        const CommitView checked = *published->view();
        for (const PendingRecord& pending : checked.records) send(pending);
    } else if (!settlement.settles()) {
        pass_on(inbox, record);
    } else if (settlement.action == Action::dead_letter) {
        const Headers headers =
            dead_letter_headers(delivery, record.sequence, inbox.status->name());
        record.key = *inbox.settings.policy.dead_letter_key;
        record.headers = headers;
        record.timestamp = clock_->wall();
        send(record);
    } else if (settlement.action == Action::retry) {
        const Headers headers = piped_copy_headers(record.headers, delivery.spent_attempts());
        record.headers = headers;
        if (settlement.delay.count() <= 0 || control_->stopping()) return send_copy(inbox, record);
        waiting_.emplace(delivery.tag, WaitingCopy{OwnedRecord{record}, &inbox});
        waiting_bytes_ += cost_bytes(record);
        ++inbox.waiting_copies;
        wheel_.schedule(after(clock_->now(), settlement.delay), delivery.tag);
        wakeup().notify();
    }
}

void Stage::enqueue(Inbox& inbox, std::shared_ptr<const OwnedRecord> record) {
    queued_bytes_ += cost_bytes(record->view());
    inbox.queue.push_back({++last_number_, std::move(record)});
    if (inbox.status->is_halted()) {
        pass_queue_on(inbox);
    } else if (inbox.queue.size() == 1) {
        inbox.status->wakeup()->notify();
    }
}

Stage::Message Stage::dequeue(Inbox& inbox) {
    SF_ASSERT(!inbox.queue.empty());
    Message message = std::move(inbox.queue.front());
    inbox.queue.pop_front();
    const std::size_t before = queued_bytes_.fetch_sub(cost_bytes(message.record->view()));
    SF_ASSERT(before >= cost_bytes(message.record->view()));
    if (before > full_queue_bytes / 2 && queued_bytes_ <= full_queue_bytes / 2)
        room_wakeup_->notify();
    return message;
}

Sequence Stage::send(Record record, Inbox* addressee) {
    record.sequence = next_sequence(record.key);
    const auto readers = options_.loopback ? by_key_.find(record.key) : by_key_.end();
    if (readers == by_key_.end()) {
        write(record);
        return record.sequence;
    }
    const auto looped = std::make_shared<const OwnedRecord>(record);
    for (Inbox* inbox : readers->second) {
        if (addressee == nullptr || inbox == addressee) enqueue(*inbox, looped);
    }
    return record.sequence;
}

Sequence Stage::send(const PendingRecord& pending) {
    Record record = pending.record;
    if (!pending.has_timestamp) record.timestamp = clock_->wall();
    return send(record);
}

void Stage::send_copy(Inbox& sender, Record record) {
    record.key = sender.copy_key();
    record.timestamp = clock_->wall();
    send(record, record.key == sender.settings.key ? &sender : nullptr);
}

void Stage::pass_on(const Inbox& inbox, Record record) {
    record.key = inbox.copy_key();
    record.sequence = next_sequence(record.key);
    write(record);
}

void Stage::pass_queue_on(Inbox& inbox) {
    while (!inbox.queue.empty()) pass_on(inbox, dequeue(inbox).record->view());
}

std::size_t Stage::send_due(Instant now, std::size_t limit) {
    std::size_t sent = 0;
    for (std::optional<std::uint64_t> due; sent < limit && (due = wheel_.pop(now)); ++sent) {
        SF_ASSERT(waiting_.contains(*due));
        const WaitingCopy copy = std::move(waiting_.extract(*due).mapped());
        SF_ASSERT(copy.sender->waiting_copies > 0);
        SF_ASSERT(waiting_bytes_ >= cost_bytes(copy.record.view()));
        waiting_bytes_ -= cost_bytes(copy.record.view());
        --copy.sender->waiting_copies;
        send_copy(*copy.sender, copy.record.view());
    }
    if (sent > 0) room_wakeup_->notify();
    return sent;
}

Sequence Stage::next_sequence(std::string_view key) {
    auto last = last_sequences_.find(key);
    if (last == last_sequences_.end()) last = last_sequences_.emplace(key, 0).first;
    return ++last->second;
}

void Stage::write(const Record& record) {
    append_pipe_line(lines_, record);
    lines_ += '\n';
}

PipeOutput::Mark Stage::flush() {
    if (lines_.empty()) return {};
    const PipeOutput::Mark mark = output_->write(lines_);
    lines_.clear();
    if (lines_.capacity() > full_queue_bytes) lines_.shrink_to_fit();
    return mark;
}

bool Stage::is_done() const {
    if (!input_ended_ || !waiting_.empty() || queued_bytes_ != 0) return false;
    for (const Inbox& inbox : inboxes_) {
        if (!inbox.taken.empty() && !inbox.status->is_over()) return false;
    }
    return true;
}

}  // namespace streamfile::detail
