#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/subscription/spec.hpp"

namespace streamfile::detail {

/// The subscriptions that the user has added to one broker. Thread-safe.
class SubscriptionSet {
public:
    Subscription& add(std::string_view key, Handlers handlers,
                      std::shared_ptr<ConnectionHolder> holder);
    /// Gives all subscriptions their host, also those that are added later.
    void set_host(const std::weak_ptr<SubscriptionHost>& host);
    /// In the order of subscribing. They are valid for as long as this object.
    [[nodiscard]] std::vector<SubscriptionSpec*> specs() const;

private:
    mutable Mutex mutex_;
    std::vector<std::unique_ptr<Subscription>> subscriptions_ SF_GUARDED_BY(mutex_);
    std::weak_ptr<SubscriptionHost> host_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::detail
