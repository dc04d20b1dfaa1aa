// Tests of the rules that Google's hosted service enforces on a client, but the emulator does not.

#include "runtime/pubsub/google/authority.hpp"
#include "runtime/pubsub/google/connect.hpp"
#include "tests/runtime/pubsub/fake_service.hpp"
#include "tests/runtime/pubsub/pubsub_test.hpp"

namespace streamfile::testing::pubsub {
namespace {

using Failure = FakeService::Failure;

/// The app is told that the fake service is its emulator, so it uses no credentials and connects to
/// nothing else.
class Protocol : public PubSubTest {
protected:
    Protocol() {
        options.create_with_topic = false;
        options.emulator = fake.address();
        setenv("PUBSUB_EMULATOR_HOST", fake.address().c_str(), 1);
    }
    void TearDown() override {
        // Ignore the result. `stop` fails in the tests that make a subscription fail, and they
        // check that error themselves.
        (void)app.stop();
        setenv("PUBSUB_EMULATOR_HOST", emulator.c_str(), 1);
    }

    void until_event(const std::string& event, std::size_t count = 1) {
        until([&] { return fake.count(event) >= count; });
    }

    std::string emulator = emulator_host();
    FakeService fake;
};

/// Runs a streaming pull without an app, so that its timers can be shorter than an app's options
/// allow.
class BarePull : public Protocol, private detail::pubsub::Listener {
protected:
    void TearDown() override {
        pull.reset();
        Protocol::TearDown();
    }

    void start_pull(const detail::pubsub::Periods& periods) {
        pull = must(detail::pubsub::connect_to_google(project, options, periods))
                   ->pull("app.work", *this);
        must(pull->start());
    }

    std::unique_ptr<detail::pubsub::Pull> pull;

private:
    void arrived(std::span<const detail::pubsub::Received> messages) override {
        for (const detail::pubsub::Received& received : messages) seen.add(received.ack_id);
    }
    void connected() override { notes.add("connected"); }
    void interrupted(const Error& error) override { log.add(error.message); }
    void failed(const Error& error) override { log.add(error.message); }
    void warn(std::string_view message) override { log.add(message); }
};

TEST_F(Protocol, EveryCallNamesARegionalEndpointAsItsAuthority) {
    options.endpoint = "europe-west1-pubsub.googleapis.com:443";
    broker().subscribe("work", note());
    start();
    publish({"work", "a"});
    fake.deliver({"a"});
    until_event("ack a");
    EXPECT_THAT(fake.authorities(), ElementsAre("europe-west1-pubsub.googleapis.com"));
}

TEST(Authority, IsTheEndpointsHostUnlessThatOnlyLeadsToTheService) {
    using detail::pubsub::authority_of;
    for (const std::string host : {"pubsub.googleapis.com", "us-east1-pubsub.googleapis.com",
                                   "pubsub.me-central2.rep.googleapis.com"}) {
        EXPECT_EQ(authority_of(host), host);
        EXPECT_EQ(authority_of("dns:///" + host + ":443"), host);
    }
    for (const char* const way : {"restricted.googleapis.com", "pubsub-mine.p.googleapis.com",
                                  "my-pubsub.p.googleapis.com", "10.0.0.5:443", "[::1]:443", ""}) {
        EXPECT_EQ(authority_of(way), "pubsub.googleapis.com") << way;
    }
}

TEST_F(BarePull, AnIdleStreamSendsHeartbeats) {
    start_pull({.heartbeat = 10ms});
    until_event("heartbeat", 3);
    EXPECT_EQ(fake.count("?"), 0);
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(Protocol, AStreamThatHasRunOutlastsARefusedToken) {
    broker().subscribe("work", note());
    fake.fail_next_stream(Failure::unauthenticated);
    start();
    until_event("pull", 2);
    fake.deliver({"a"});
    until_event("ack a");
    EXPECT_THAT(log.text(), HasSubstr("UNAUTHENTICATED"));
    EXPECT_TRUE(app.health());
}

TEST_F(Protocol, CredentialsThatHaveNeverWorkedFailTheSubscription) {
    broker().subscribe("work", note());
    fake.fail("pull", Failure::unauthenticated);
    start();
    until([this] { return stats().state == SubscriptionState::failed; });
    EXPECT_EQ(error_of(app.health()).code, ErrorCode::permission_denied);
}

TEST_F(Protocol, AnAckOutlastsARefusedToken) {
    broker().subscribe("work", note());
    fake.fail("ack a", Failure::unauthenticated);
    fake.deliver({"a"});
    start();
    until_event("ack a", 2);
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(Protocol, MoreSubscriptionsRunThanOneConnectionHasStreams) {
    constexpr std::size_t count = FakeService::streams_per_connection + 1;
    for (const std::string& number : numbers(count)) {
        broker().subscribe("work", note()).name("reader" + number);
    }
    start();
    until_event("pull", count);
    fake.deliver({"a"});
    until_event("ack a");
    EXPECT_GE(fake.pulling_connections(), count);
}

TEST_F(Protocol, ExactlyOnceAMessageThatArrivesWithoutItsLeaseReachesNoHandler) {
    broker().subscribe("work", note());
    fake.enable_exactly_once();
    fake.fail("extend stale", Failure::invalid_ack_id);
    fake.deliver({"stale", "fresh"});
    start();
    until_event("ack fresh");
    EXPECT_THAT(seen.lines(), ElementsAre("fresh"));
    log.wait_for(1);
    EXPECT_THAT(log.text(), HasSubstr("1 message(s) lost their lease"));
}

TEST_F(Protocol, InOrderNoMessageOvertakesOneThatHasLostItsLease) {
    broker().subscribe("work", note());
    fake.enable_exactly_once();
    fake.enable_ordering();
    fake.fail("extend stale", Failure::invalid_ack_id);
    fake.deliver({"stale", "behind"});
    start();
    until([this] { return fake.count("nack behind") + fake.count("ack behind") > 0; });
    EXPECT_THAT(seen.lines(), IsEmpty());
}

TEST_F(Protocol, ExactlyOnceAMessageThatLosesItsLeaseWhileItWaitsReachesNoHandler) {
    broker().subscribe("work", [this](const Record& record) {
        if (record.payload == "slow") {
            fake.fail("extend stale", Failure::invalid_ack_id);
            until_event("extend stale", fake.count("extend stale") + 1);
        }
        return note()(record);
    });
    fake.enable_exactly_once();
    fake.deliver({"slow", "stale", "fresh"});
    start();
    until_event("ack fresh");
    EXPECT_THAT(seen.lines(), ElementsAre("slow", "fresh"));
}

TEST_F(BarePull, ALeaseThatCannotBeExtendedRunsOut) {
    options.lease_extension = 1s;
    fake.fail("extend a", Failure::unavailable);
    fake.deliver({"a"});
    start_pull({.lease_check = 10ms});
    seen.wait_for(1);
    until([this] { return !pull->keep_if_leased("a"); });
    EXPECT_EQ(fake.count("nack a"), 0);
}

TEST_F(BarePull, ALeaseIsExtendedWhileItsAckIsTriedAgain) {
    options.lease_extension = 1s;
    options.timeout = 1h;
    fake.fail("ack a", Failure::unavailable);
    fake.deliver({"a"});
    start_pull({.lease_check = 10ms});
    seen.wait_for(1);
    const detail::pubsub::Reply reply{"a", detail::pubsub::Answer::ack};
    must(pull->answer({&reply, 1}).at(0));
    until_event("ack a");
    until_event("extend a", fake.count("extend a") + 2);

    fake.fail("ack a", Failure::none);
    until([this] { return !pull->keep_if_leased("a"); });
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(Protocol, ANameIsEscapedInTheRoutingHeader) {
    broker().subscribe("work", note()).name("a+b%41");
    fake.deliver({"a"});
    start();
    until_seen(1);
    EXPECT_THAT(fake.routing_header(), ::testing::EndsWith("a%2Bb%2541"));
}

}  // namespace
}  // namespace streamfile::testing::pubsub
