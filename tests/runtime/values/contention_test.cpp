#include "runtime/values/value_lock.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <thread>

namespace streamfile::testing::runtime {
namespace {

using ContendedValues = FileTest;

Outcome count_and_publish(const Record& /*record*/, Context& context) {
    context.publish("out", count_up(context));
    return ack();
}

TEST_F(ContendedValues, AreAsIfTheHandlersOfAllKindsHadRunOneAtATime) {
    append_numbers(500);
    must(run_until_idle([](FileBroker& file) {
        file.subscribe("in", count_and_publish).name("single").workers(4).max_attempts(1);
        file.subscribe("in", count_and_publish).replay().workers(2);
        const auto count_each = [](std::span<const Record> records, std::span<Context> contexts) {
            for (Context& context : contexts) count_and_publish(records.front(), context);
            return ack();
        };
        file.subscribe_batch("in", count_each).name("batch").batch(7).workers(2).max_attempts(1);
    }));
    EXPECT_EQ(stored("out"), numbers(1500));
    EXPECT_EQ(must(must(Store::open(path)).get("count")), "1500");
}

TEST_F(ContendedValues, ShareALedgerWithPlainSettlementsThatFillItsGroups) {
    append_numbers(300);
    const std::string large(std::size_t{1} << 20, 'x');
    const auto handler = [&](const Record& record, Context& context) {
        const int kind = std::stoi(std::string{record.payload}) % 5;
        if (kind == 0) context.publish("large", large);
        if (kind == 1 && context.attempt() == 1) return retry_after(1ms);
        return kind > 2 ? count_and_publish(record, context) : ack();
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", handler).workers(8); }));
    EXPECT_EQ(stored("out"), numbers(120));
    EXPECT_THAT(stored("large"), SizeIs(60));
    EXPECT_EQ(stored_subscription().lag, 0);
}

TEST_F(ContendedValues, LetASlowHandlerThroughBesideAProducerThatNeverRests) {
    append_numbers(3);
    Store producer = must(Store::open(path, {.durability = Durability::written}));
    std::atomic<int> added = 0;
    std::jthread hammer{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const std::optional<std::string> before = must(producer.get("count"));
            Batch batch;
            batch.require("count", before);
            batch.set("count", std::to_string(std::stoi(before.value_or("0")) + 1));
            const Result<Committed> committed = producer.commit(batch);
            ASSERT_TRUE(committed || committed.error().code == ErrorCode::conflict);
            if (committed) ++added;
        }
    }};
    eventually([&] { return added > 0; });
    const auto slow = [](const Record& /*record*/, Context& context) {
        count_up(context);
        std::this_thread::sleep_for(30ms);
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) { file.subscribe("in", slow).max_attempts(1); }));
    hammer = {};
    EXPECT_EQ(must(producer.get("count")), std::to_string(added + 3));
}

TEST_F(ContendedValues, WaitForTheValueLockOnlyWhereItCoversThemAndWhileItLasts) {
    using detail::ValueLock;
    const Store holder = must(Store::open(path));
    Store other = must(Store::open(path, {.lock_timeout = 20ms}));
    detail::Handle& handle = detail::Access::handle(holder);
    const ValueLock lock = must(ValueLock::try_take(handle, {"a/"}, 1h)).value();
    EXPECT_FALSE(must(ValueLock::try_take(detail::Access::handle(other), {"b"}, 1h)));
    must(other.set("b", "1"));
    must(other.append("a", "record"));
    const Error refused = error_of(other.erase("a/1"));
    EXPECT_EQ(refused.code, ErrorCode::timeout);
    EXPECT_THAT(refused.message, HasSubstr("locked by a handler"));
    must(lock.release(handle));
    must(other.set("a/1", "1"));

    // This holder never releases the lock, as if it had died.
    ASSERT_TRUE(must(ValueLock::try_take(handle, {"a/"}, 30ms)));
    must(must(Store::open(path)).set("a/1", "2"));
}

TEST_F(ContendedValues, KeepTheOrderOfEachPartition) {
    append_numbers(600, 3);
    const auto handler = [](const Record& record, Context& context) {
        count_up(context);
        const std::string name{record.partition_key};
        const auto last = std::stoull(context.get(name).value().value_or("0"));
        if (last > 0 && last + 3 != record.sequence) context.publish("late", record.payload);
        context.set(name, std::to_string(record.sequence));
        return ack();
    };
    must(run_until_idle([&](FileBroker& file) {
        file.subscribe("in", handler).workers(4, Ordering::per_partition);
    }));
    EXPECT_THAT(stored("late"), IsEmpty());
    EXPECT_EQ(must(must(Store::open(path)).get("count")), "600");
}

}  // namespace
}  // namespace streamfile::testing::runtime
