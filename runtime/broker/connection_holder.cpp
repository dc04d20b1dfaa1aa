#include "runtime/broker/connection_holder.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {

void ConnectionHolder::set(std::shared_ptr<Connection> connection) {
    const Lock lock{mutex_};
    connection_.swap(connection);
}

Result<std::shared_ptr<Connection>> ConnectionHolder::get() const {
    const Lock lock{mutex_};
    if (connection_) return connection_;
    return fail(ErrorCode::closed,
                "the broker is not open: its app has not started, or has stopped");
}

Result<void> ConnectionHolder::check_supported(const NewRecord& record) const {
    if (is_file || (!has_condition(record) && !record.deliver_at)) return {};
    return fail(ErrorCode::invalid_argument,
                "only a file can honour an idempotency key, expected_last or deliver_at");
}

}  // namespace streamfile::detail
