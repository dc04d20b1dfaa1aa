#include "runtime/file_broker/file/shared_file.hpp"

#include "format/errors/try.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t most_spare_commits = 4;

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

void SharedFile::note_member_commit(std::chrono::nanoseconds duration) {
    constexpr int commits_per_pace = 16;
    constexpr std::chrono::nanoseconds longest_pace = std::chrono::milliseconds{200};
    // One slow commit counts for a quarter.
    member_pace_ = (3 * member_pace() + std::min(commits_per_pace * duration, longest_pace)) / 4;
}

Commit SharedFile::take_spare_commit() {
    const Lock lock{spare_mutex_};
    if (spare_commits_.empty()) return Commit{Purpose::settlement};
    Commit commit = std::move(spare_commits_.back());
    spare_commits_.pop_back();
    return commit;
}

void SharedFile::keep_spare_commit(Commit commit) {
    commit.clear();
    const Lock lock{spare_mutex_};
    if (spare_commits_.size() < most_spare_commits) spare_commits_.push_back(std::move(commit));
}

bool SharedFile::reserve_payload(std::size_t bytes) {
    std::size_t left = payload_bytes_left_;
    while (left >= bytes) {
        if (payload_bytes_left_.compare_exchange_weak(left, left - bytes)) return true;
    }
    return false;
}

}  // namespace streamfile::detail
