#pragma once

#include <streamfile/error.hpp>

#include "engine/commit/commit.hpp"
#include "engine/threads/mutex.hpp"

#include <memory>

namespace streamfile::detail {

class Connection;

/// Where publishers find their broker's connection, while there is one. Thread-safe.
class ConnectionHolder {
public:
    void set(std::shared_ptr<Connection> connection);
    [[nodiscard]] Result<std::shared_ptr<Connection>> get() const;

    /// The broker's rule for the names of keys and subscriptions. Only its constructor sets this.
    NameCheck name_check = check_name;

private:
    mutable Mutex mutex_;
    std::shared_ptr<Connection> connection_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
