// Scenarios in which the power goes, or in which one process's sync fails and another process's
// view of the file becomes stale. Each runs with many seeds, because what a failed sync loses is
// random.

#include <streamfile/maintenance.hpp>

#include "engine/io/paused_clock.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/torture/fake_machine.hpp"

namespace streamfile::testing {
namespace {

struct FailingMachine {
    /// Opens the file in a new simulated process.
    Store open() {
        const auto fault_hook = [this](FakeProcess& /*process*/, std::string_view action) {
            return action == failing && countdown-- == 0 ? EIO : 0;
        };
        return must(detail::Handle::open(
            "f.ss", {.durability = Durability::written, .log = [](const LogEvent&) {}},
            {machine.start_process(fault_hook), clock, false}));
    }
    void fail(std::string_view action, int after_calls = 0) {
        failing = action;
        countdown = after_calls;
    }
    void fail_a_sync(std::string_view key = "k") {
        Store store = open();
        must(store.append(key, "doomed"));
        fail("sync");
        ASSERT_FALSE(store.flush());
    }
    /// Appends a frame in place of those that a failed sync has lost. Then closes the store, so
    /// that a slot marks the new frame as synced.
    void replace_the_end() {
        Store store = open();
        must(store.append("k", noise(1, 9000)));
        must(store.close());
    }
    bool holds(const std::string& line) {
        return std::ranges::count(drain(open().read("k")), line);
    }

    FakeMachine machine;
    std::shared_ptr<detail::Clock> clock = std::make_shared<detail::PausedClock>();
    std::string_view failing = {};
    int countdown = 0;
};

/// Runs the scenario with each of 20 seeds. The scenario returns whether anything was lost, and the
/// test fails unless several seeds lose something.
void on_many_seeds(const std::function<bool(FailingMachine&)>& scenario) {
    int losses = 0;
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        SCOPED_TRACE(seed);
        FailingMachine host{FakeMachine{seed}};
        losses += scenario(host) ? 1 : 0;
    }
    EXPECT_GT(losses, 2);
}

TEST(APowerCut, LeavesEveryDurableCommitWhateverBecomesOfUnsyncedBytes) {
    on_many_seeds([](FailingMachine& host) {
        Store store = host.open();
        must(store.append({"k", "durable"}, Durability::durable));
        must(store.append("k", "written"));
        host.machine.cut_power();
        EXPECT_TRUE(host.holds("k 1 durable"));
        return !host.holds("k 2 written");
    });
}

TEST(AFailedSync, NeverLetsADurableReaderHandOutWhatWasCutSinceItLooked) {
    const auto compacted = [](Store& store) { must(compact(store)); };
    const auto swept = [](Store& store) {
        append_noise(store, "k", 20, 9000);
        must(set_retention(store, "k", Retention{.max_bytes = 30'000}));
    };
    using Sequel = std::function<void(Store&)>;
    for (const Sequel& sequel : std::vector<Sequel>{[](Store&) {}, compacted, swept}) {
        for (int reads = -1; reads < 12; ++reads) {
            on_many_seeds([&](FailingMachine& host) {
                must(host.open().append({"j", "safe"}, Durability::durable));
                host.fail_a_sync("j");
                Reader reader =
                    must(host.open().read("j", Position::beginning(), {Durability::durable}));
                EXPECT_EQ(must(reader.next())->payload, "safe");
                host.replace_the_end();
                Store other = host.open();
                sequel(other);
                const bool is_lost = drain(other.read("j")).size() == 1;
                host.fail("read", reads);
                for (int call = 0; call < 4; ++call) {
                    const auto next = reader.next();
                    EXPECT_FALSE(is_lost && next && *next) << reads;
                }
                return is_lost;
            });
        }
    }
}

TEST(AFailedSync, FailsTheFlushOfAWriterThatHasMovedOnToACompactedFile) {
    on_many_seeds([](FailingMachine& host) {
        Store writer = host.open();
        must(writer.append("k", "mine"));
        Store other = host.open();
        host.fail("sync");
        EXPECT_FALSE(other.append({"k", "other"}, Durability::durable));
        host.replace_the_end();
        Store compactor = host.open();
        must(compact(compactor));
        const bool is_lost = !host.holds("k 1 mine");
        const bool goes_on = writer.append("k", "more").has_value();
        EXPECT_FALSE(is_lost && (goes_on || writer.flush()));
        return is_lost;
    });
}

TEST(AFailedSync, AndThenAReadErrorLeaveNoWriterBuildingOnFramesThatAreGone) {
    for (int reads = 0; reads < 4; ++reads) {
        on_many_seeds([&](FailingMachine& host) {
            host.fail_a_sync();
            Store stale = host.open();
            host.replace_the_end();
            host.fail("read", reads);
            (void)stale.read("k");
            host.fail("nothing");
            must(stale.append("k", "last"));
            must(stale.close());
            EXPECT_THAT(must(verify(host.open())).damage, ::testing::IsEmpty());
            return !host.holds("k 1 doomed");
        });
    }
}

TEST(AFailedSync, LeavesNoWriterBuildingOnAFrameWhosePredecessorWasReplaced) {
    on_many_seeds([](FailingMachine& host) {
        Store stale = host.open();
        must(stale.append("k", "first"));
        Store other = host.open();
        must(other.append({"k", "second"}, Durability::durable));
        host.fail_a_sync();
        // `fail_a_sync` has appended the record "doomed", whose frame may not have reached the
        // device. The frame of "orphan" comes after it, and does reach the device.
        EXPECT_FALSE(other.append({"k", "orphan"}, Durability::durable));
        Store late = host.open();
        // Reading durable records bypasses the page cache, and so evicts the cached bytes that
        // never reached the device.
        (void)must(late.read("k", Position::sequence(3), {Durability::durable})).next();
        // If "doomed" was lost, this frame takes its place. It has the same length, so it ends just
        // where the frame of "orphan" starts.
        (void)stale.append("k", "usurps");

        const Sequence last = must(late.append({"k", "last"}, Durability::durable)).sequence;
        must(late.close());
        EXPECT_THAT(must(verify(host.open())).damage, ::testing::IsEmpty());
        EXPECT_TRUE(host.holds("k " + std::to_string(last) + " last"));
        return !host.holds("k 3 doomed");
    });
}

TEST(AFailedSync, DoesNotMakeAReaderSkipSequencesThatAreGivenOutAgain) {
    on_many_seeds([](FailingMachine& host) {
        host.fail_a_sync();
        const Store stale = host.open();
        // Reading durable records bypasses the page cache, and so evicts the cached bytes that
        // never reached the device.
        (void)must(host.open().read("k", Position::beginning(), {Durability::durable})).next();
        Reader reader = must(stale.read("k"));
        const Lines before = drain(reader);
        host.replace_the_end();
        const Lines after = drain(reader);
        const bool is_lost = !host.holds("k 1 doomed");
        EXPECT_TRUE(!after.empty() && after.back().ends_with(noise(1, 9000))) << before.size();
        return is_lost;
    });
}

}  // namespace
}  // namespace streamfile::testing
