#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

namespace streamfile::testing::pubsub {

/// A Pub/Sub server on loopback that does only what its test tells it to. It is for behaviour that
/// the emulator cannot show. Every subscription exists and reads the topic `work`. A message's
/// payload is also its ack id. Thread-safe.
///
/// It notes each request as an event: `find`, `publish`, `pull`, `heartbeat`, and `ack ID`,
/// `nack ID` or `extend ID` for each ack id. Any other request on a stream is `?`.
class FakeService {
public:
    /// How many calls one connection carries at a time. Google allows 100.
    static constexpr int streams_per_connection = 4;

    enum class Failure { none, unavailable, unauthenticated, invalid_ack_id };

    FakeService();
    ~FakeService();

    [[nodiscard]] const std::string& address() const;

    void enable_exactly_once();
    /// Turns ordering on, and gives all messages the same ordering key.
    void enable_ordering();
    /// Sends these messages in one response, on whichever stream is open first.
    void deliver(const std::vector<std::string>& payloads);
    /// Makes every later request that is noted as `event`, such as `publish` or `ack ID`, fail with
    /// `failure`.
    void fail(const std::string& event, Failure failure);
    /// The next stream to open sends one response, and then fails.
    void fail_next_stream(Failure failure);

    [[nodiscard]] std::size_t count(const std::string& event) const;
    /// The `:authority` of every call so far.
    [[nodiscard]] std::set<std::string> authorities() const;
    /// How many connections have carried a streaming pull.
    [[nodiscard]] std::size_t pulling_connections() const;
    /// The `x-goog-request-params` of the last streaming pull.
    [[nodiscard]] std::string routing_header() const;

private:
    /// `Server` is defined in fake_service.cpp, so that this header need not include gRPC's.
    class Server;
    std::unique_ptr<Server> server_;
};

}  // namespace streamfile::testing::pubsub
