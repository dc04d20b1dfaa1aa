#include "runtime/file_broker/shared_file.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {
namespace {

Until choose_until(const FileBrokerOptions& options, const AppEnvironment& environment) {
    // Under `TestApp` the subscriptions are idle until the test publishes something, and they must
    // not end in the meantime.
    if (environment.sandbox) return Until::stopped;
    // An app that sets the end-of-stream mark when it stops will find that mark in its next run.
    // The mark must not end its subscriptions then.
    if (options.mark_end_of_stream && options.until == Until::end_of_stream) return Until::stopped;
    return options.until;
}

}  // namespace

SharedFile::SharedFile(Store store, const FileBrokerOptions& options,
                       const AppEnvironment& environment)
    : store_(std::move(store)),
      until_(choose_until(options, environment)),
      environment_(environment.engine),
      control_(environment.control),
      payload_bytes_left_(options.retry_payload_bytes) {}

Result<void> SharedFile::follow(std::shared_ptr<Wakeup> wakeup, Topics topics) {
    if (!watch_) {
        watch_ = SF_TRY(handle().watch());
        // The new watch does not report earlier changes, so have the monitor check once that the
        // file has not been deleted or replaced.
        monitor_.note_change();
        topics.push_back(entry_topic(end_of_stream_name));
        topics.push_back(entry_topic(entry_name(Space::policy)));
    }
    watch_->add(topics_.emplace_back(std::make_shared<const Topics>(std::move(topics))));
    followers_.push_back(std::move(wakeup));
    return {};
}

std::vector<Input> SharedFile::changes() {
    if (!watch_ || watch_->descriptor() < 0) return {};
    return {{watch_->descriptor(), [this] { drain_changes(); }}};
}

void SharedFile::drain_changes() {
    Result<bool> is_changed;
    {
        const Lock lock{drain_mutex_};
        is_changed = watch_->wait(Instant{});
    }
    if (!is_changed) control_->fail(is_changed.error());
    if (!is_changed.value_or(true)) return;
    watch_->rearm();
    for (const auto& wakeup : followers_) wakeup->notify();
    monitor_.note_change();
}

bool SharedFile::is_ending() const {
    return until_ == Until::idle || (until_ == Until::end_of_stream && handle().is_marked_ended());
}

Result<MessageId> SharedFile::id_of(const Record& record) const {
    const Origin first = first_origin(record);
    const FileId timeline = SF_TRY(handle().timeline_of(first.key, first.sequence));
    return MessageId{id_text(timeline), std::string{first.key}, first.sequence};
}

Error SharedFile::classify(Error error) const {
    if (handle().has_failed_sync()) error.code = ErrorCode::outcome_unknown;
    return error;
}

bool SharedFile::reserve_payload(std::size_t bytes) {
    std::size_t left = payload_bytes_left_;
    while (left >= bytes) {
        if (payload_bytes_left_.compare_exchange_weak(left, left - bytes)) return true;
    }
    return false;
}

}  // namespace streamfile::detail
