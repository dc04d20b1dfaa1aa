#pragma once

#include <streamfile/error.hpp>
#include <streamfile/tracer.hpp>

#include "engine/batch/commit.hpp"
#include "engine/threads/mutex.hpp"

#include <memory>

namespace streamfile::detail {

class Connection;

/// The link from a broker's publishers to its connection. Publishers may exist before the app
/// starts and after it stops, and the connection exists only in between. Thread-safe.
class ConnectionHolder {
public:
    void set(std::shared_ptr<Connection> connection);
    /// Fails with `closed` while there is no connection.
    [[nodiscard]] Result<std::shared_ptr<Connection>> get() const;

    /// The broker's rule for the names of keys and subscriptions. Constant once the broker is
    /// constructed.
    NameCheck name_check = check_name;
    /// Whether the broker is a file, and so honours a record's `idempotency_key`, `expected_last`
    /// and `deliver_at`. Constant once the broker is constructed.
    bool is_file = false;
    /// The kind of broker, as OpenTelemetry's `messaging.system` names it. Constant once the broker
    /// is constructed.
    std::string_view system = "streamfile";
    /// The tracer of the broker's app, or null. Constant once an app has taken the broker.
    std::shared_ptr<Tracer> tracer;

    /// Fails if the record asks for something that the broker cannot honour.
    [[nodiscard]] Result<void> check_supported(const NewRecord& record) const;

private:
    mutable Mutex mutex_;
    std::shared_ptr<Connection> connection_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
