#include "engine/io/descriptor.hpp"
#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

/// A server on loopback. At first the customer `c0` is down and `c1` hangs. A tenth of the other
/// calls fail. Each body is a number and a full stop.
class Endpoint {
public:
    explicit Endpoint(std::uint64_t seed) : random_(seed) {
        sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = 0,
                            .sin_addr = {htonl(INADDR_LOOPBACK)},
                            .sin_zero = {}};
        socklen_t size = sizeof address;
        auto* const any = reinterpret_cast<sockaddr*>(&address);
        EXPECT_TRUE(bind(listener_.get(), any, size) == 0 && listen(listener_.get(), 256) == 0 &&
                    getsockname(listener_.get(), any, &size) == 0);
        port = ntohs(address.sin_port);
        thread_ = std::jthread{[this] {
            while (detail::Descriptor connection{
                accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
                serve(std::move(connection));
            }
        }};
    }
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;
    ~Endpoint() { shutdown(listener_.get(), SHUT_RDWR); }

    /// For each customer, the numbers that were accepted, with repeats in a row left out.
    [[nodiscard]] std::map<std::string, std::vector<int>> accepted() const {
        const detail::Lock lock{mutex_};
        return accepted_;
    }

    std::uint16_t port = 0;
    std::atomic<std::size_t> calls = 0;
    std::atomic<bool> has_recovered = false;

private:
    void serve(detail::Descriptor connection) {
        std::string request;
        for (std::array<char, 1024> bytes{}; !request.ends_with('.');) {
            const ssize_t count = recv(connection.get(), bytes.data(), bytes.size(), 0);
            if (count <= 0) return;
            request.append(bytes.data(), count);
        }
        const std::string customer = request.substr(6, request.find(' ', 6) - 6);
        if (customer == "c1" && !has_recovered) return hanging_.push_back(std::move(connection));
        const bool fails = (customer == "c0" && !has_recovered) || random_() % 10 == 0;
        if (!fails) {
            const int number = std::stoi(request.substr(request.rfind('\n') + 1));
            const detail::Lock lock{mutex_};
            std::vector<int>& numbers = accepted_[customer];
            if (numbers.empty() || numbers.back() != number) numbers.push_back(number);
        }
        // The sender may have been killed.
        (void)send(connection.get(), fails ? "HTTP/1.0 503" : "HTTP/1.0 200", 12, MSG_NOSIGNAL);
        ++calls;
    }

    std::mt19937_64 random_;
    detail::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    std::vector<detail::Descriptor> hanging_;
    mutable detail::Mutex mutex_;
    std::map<std::string, std::vector<int>> accepted_ SF_GUARDED_BY(mutex_);
    std::jthread thread_;
};

using TheWebhooksExample = FileTest;

TEST_F(TheWebhooksExample, Serves200CustomersInOrderThroughFailuresAndKills) {
    constexpr int customers = 200;
    constexpr int hooks = 20;
    std::mt19937_64 random = seeded_random();
    Store store = must(Store::open(path));
    std::vector<int> in_order;
    for (int number = 1; number <= hooks; ++number) {
        Batch batch;
        for (int customer = 0; customer < customers; ++customer) {
            batch.add(fmt::format("hooks.c{}", customer), fmt::format("{}.", number));
        }
        must(store.commit(batch));
        in_order.push_back(number);
    }
    Endpoint endpoint{random()};
    // Nothing reads the log, which would fill its pipe.
    const Command sender{"sh",
                         "-c",
                         R"(exec "$@" 2>>"$2.log")",
                         "sh",
                         built("examples/webhooks/webhooks"),
                         path,
                         std::to_string(endpoint.port)};
    // The subscription is stored before the first call.
    const auto is_held_up = [&] {
        return endpoint.calls > 0 && stored_subscription().lag == 2 * hooks;
    };
    for (int kills = 0; kills < 12; ++kills) {
        Child child{sender};
        const std::size_t enough = endpoint.calls + 1 + random() % 200;
        eventually([&] { return endpoint.calls >= enough || is_held_up(); });
        child.signal(SIGKILL);
        ASSERT_EQ(child.wait().status, 128 + SIGKILL);
    }

    Child child{sender};
    eventually(is_held_up);
    EXPECT_THAT(endpoint.accepted(), SizeIs(customers - 2));
    eventually(
        [&] { return read_file(path.string() + ".log").find("timed out") != std::string::npos; });
    EXPECT_THAT(read_file(path.string() + ".log"), HasSubstr("503 from the endpoint"));
    endpoint.has_recovered = true;
    must(store.mark_end_of_stream());
    EXPECT_EQ(child.wait().status, 0);

    EXPECT_THAT(endpoint.accepted(), SizeIs(customers));
    for (const auto& [customer, numbers] : endpoint.accepted()) {
        EXPECT_EQ(numbers, in_order) << customer;
        EXPECT_EQ(must(store.get("sent/" + customer)), std::to_string(hooks)) << customer;
    }
    EXPECT_THAT(stored("hooks.dead"), IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing::runtime
