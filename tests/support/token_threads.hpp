#pragma once

#include <streamfile/context.hpp>

#include "engine/threads/mutex.hpp"

#include <deque>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

namespace streamfile::testing::runtime {

/// Three threads that take tokens from a handler, and pass each to `settle`. The destructor waits
/// until all tokens have been passed. This object must outlive the app's handlers.
class TokenThreads {
public:
    explicit TokenThreads(std::function<void(Token)> settle) : settle_(std::move(settle)) {
        while (threads_.size() < 3) {
            threads_.emplace_back([this] {
                while (Token token = take()) settle_(std::move(token));
            });
        }
    }
    TokenThreads(const TokenThreads&) = delete;
    TokenThreads& operator=(const TokenThreads&) = delete;
    ~TokenThreads() {
        const detail::Lock lock{mutex_};
        is_closed_ = true;
        changed_.notify_all();
    }

    /// Returns a handler that defers every message to these threads.
    std::function<Outcome(const Record&, Context&)> handler() {
        return [this](const Record& /*record*/, Context& context) {
            Token token = context.defer();
            const detail::Lock lock{mutex_};
            tokens_.push_back(std::move(token));
            changed_.notify_one();
            return deferred();
        };
    }

private:
    /// Waits for a token. Returns an empty one when the thread should end.
    Token take() {
        const detail::Lock lock{mutex_};
        while (tokens_.empty() && !is_closed_) changed_.wait(mutex_);
        if (tokens_.empty()) return {};
        Token token = std::move(tokens_.front());
        tokens_.pop_front();
        return token;
    }

    const std::function<void(Token)> settle_;

    detail::Mutex mutex_;
    detail::Condition changed_;
    std::deque<Token> tokens_ SF_GUARDED_BY(mutex_);
    bool is_closed_ SF_GUARDED_BY(mutex_) = false;

    /// These come last, so that they are joined before the other fields are destroyed.
    std::vector<std::jthread> threads_;
};

}  // namespace streamfile::testing::runtime
