#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace streamfile::testing::pubsub {

/// Passes connections on from one port of the loopback address to another, until it is cut.
class Relay {
public:
    /// `to` is `127.0.0.1:PORT`.
    explicit Relay(const std::string& to);
    ~Relay();

    [[nodiscard]] const std::string& address() const { return address_; }
    /// While it is cut, every connection is closed.
    void set_cut(bool cut) { cut_ = cut; }

private:
    void run(const std::stop_token& stop, int port) const;

    int listener_;
    std::string address_;
    std::atomic<bool> cut_{false};
    std::jthread thread_;
};

}  // namespace streamfile::testing::pubsub
