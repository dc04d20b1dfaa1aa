#include "shop.hpp"

#include <streamfile/test_app.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sstream>

namespace {

namespace sf = streamfile;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Each test runs twice: in memory with a paused clock, and on a real file with the real clock.
class Shipping : public ::testing::TestWithParam<bool> {
protected:
    sf::TestApp start() {
        shop::subscribe(app.broker(sf::FileBroker{"orders.ss"}), payments, report);
        return (GetParam() ? sf::TestApp::start_live(app) : sf::TestApp::start(app)).value();
    }

    shop::Payments payments;
    std::ostringstream report;
    sf::App app{"shipping"};
};

TEST_P(Shipping, AnOrderPaidBetweenTwoDeliveriesShipsOnTheSecond) {
    sf::TestApp test = start();
    ASSERT_TRUE(test.publish("orders", shop::Order{7}));
    EXPECT_TRUE(test.published("shipments")->empty());

    payments.clear(7);
    ASSERT_TRUE(test.advance(2s));

    EXPECT_THAT(test.outcomes("orders"), ElementsAre(sf::retry_after(2s), sf::ack()));
    const auto shipments = test.published("shipments").value();
    ASSERT_EQ(shipments.size(), 1);
    EXPECT_EQ(shipments[0].as<shop::Order>()->id, 7);
}

TEST_P(Shipping, AnUnpaidOrderIsReviewedWithCountThreeAndHoldsNoOtherUp) {
    sf::TestApp test = start();
    payments.clear(8);
    ASSERT_TRUE(test.publish("orders", shop::Order{7}));
    ASSERT_TRUE(test.publish("orders", shop::Order{8}));
    EXPECT_EQ(test.published("shipments")->size(), 1);

    ASSERT_TRUE(test.advance(4s));

    const auto letters = test.deliveries("orders.dead");
    ASSERT_EQ(letters.size(), 1);
    EXPECT_EQ(letters[0].message.headers.find("x-ruststream-retry-count"), "3");
    EXPECT_THAT(report.str(), HasSubstr("order 7 was dead-lettered with retry count 3"));
}

TEST_P(Shipping, AMalformedOrderIsReviewedAtOnce) {
    sf::TestApp test = start();
    ASSERT_TRUE(test.publish("orders", "{\"id\":"));
    EXPECT_THAT(report.str(), HasSubstr("a malformed order was dead-lettered with retry count 1"));
}

INSTANTIATE_TEST_SUITE_P(Clocks, Shipping, ::testing::Bool(),
                         [](const auto& live) { return live.param ? "Live" : "Paused"; });

}  // namespace
