#pragma once

#include <atomic>
#include <functional>
#include <utility>

namespace streamfile::detail {

/// Tells a listener that it may have work. Notifications that come before the listener has looked
/// count as one. Thread-safe.
class Wakeup {
public:
    void notify() {
        if (!is_notified_.exchange(true)) wake_();
    }

    /// Sets what `notify` calls. Call it once, before the first `reset`. A new wakeup counts as
    /// notified, so the listener must start by looking for work.
    void connect(std::function<void()> wake) { wake_ = std::move(wake); }
    /// The listener calls this just before it looks for work.
    void reset() { is_notified_.exchange(false); }

private:
    std::atomic<bool> is_notified_{true};
    std::function<void()> wake_;
};

}  // namespace streamfile::detail
