#pragma once

#include "examples/payments/checkout.hpp"
#include "examples/shipping/shop.hpp"

#include <streamfile/replication.hpp>

#include <gtest/gtest.h>
#include <prometheus/collectable.h>
#include <iostream>
#include <thread>

// The manual's code may declare a variable only to show its type, and never use it.
#pragma GCC diagnostic ignored "-Wunused-variable"

namespace sf = streamfile;
using namespace std::chrono_literals;

/// The type for which docs/subscriptions.md defines a custom codec.
struct Invoice {};

/// The parts of a program that the manual's blocks of code leave out.
namespace manual {

using checkout::Payment;
using shop::Order;

extern sf::App app;
extern sf::FileBroker file;
extern sf::Store store;
extern shop::Payments payments;
extern Order order;
extern std::string payload;
extern std::string customer;

sf::Outcome ship(const Order& order);
sf::Outcome charge(const Payment& payment);
sf::Outcome review(const sf::Record& letter);
void use(sf::Sequence sequence, std::string_view payload);

/// Stands in for every object of the host program that the manual's code calls.
struct Host {
    sf::Result<void> connect();
    bool insert(std::span<const Order> orders);
    void shut_down();
    void on_readable(int descriptor, const std::function<void()>& callback);
    void run();
    void quit();
    void write(std::string_view level, std::string_view source, std::string_view message);
    // NOLINTNEXTLINE(readability-identifier-naming): as in prometheus-cpp.
    void RegisterCollectable(const std::weak_ptr<prometheus::Collectable>& collectable);

    template <class Callback>
    void post(const Order& /*order*/, Callback done) {
        done(true);
    }
};
extern Host database, server, loop, logger, exposer, client;

}  // namespace manual
