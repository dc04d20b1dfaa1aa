#include <streamfile/publisher.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/connection.hpp"

namespace streamfile {

Result<Appended> Publisher::publish(const NewRecord& record) const {
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    const auto connection = SF_TRY(holder_->get());
    return Appended{SF_TRY(connection->publish(commit)).sequences.front()};
}

void Publisher::submit(const NewRecord& record, Completion done) const {
    if (!done) done = [](const Result<Appended>& /*result*/) {};
    const auto connection = holder_->get();
    if (!connection) return done(tl::unexpected(connection.error()));
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    (*connection)->submit(commit, std::move(done));
}

namespace detail {

void ConnectionHolder::set(std::shared_ptr<Connection> connection) {
    const std::scoped_lock lock{mutex_};
    connection_.swap(connection);
}

Result<std::shared_ptr<Connection>> ConnectionHolder::get() const {
    const std::scoped_lock lock{mutex_};
    if (connection_) return connection_;
    return fail(ErrorCode::closed,
                "the broker is not open: its app has not started, or has stopped");
}

}  // namespace detail
}  // namespace streamfile
