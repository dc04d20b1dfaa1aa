// Histories in which the power goes, or one process's sync fails and another's view of the file
// goes stale. Each is tried on many seeds, since it is chance what a failed sync loses.

#include <streamfile/maintenance.hpp>

#include "engine/io/paused_clock.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/torture/fake_machine.hpp"

namespace streamfile::testing {
namespace {

struct Bench {
    /// A process of its own.
    Store open() {
        const auto fate = [this](FakeProcess& /*process*/, std::string_view action) {
            return action == failing && countdown-- == 0 ? EIO : 0;
        };
        return must(detail::Handle::open(
            "f.ss", {.durability = Durability::written, .log = [](const LogEvent&) {}},
            {machine.start_process(fate), clock, false}));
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
    /// Takes the place of what was lost, and has a slot say so.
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

/// Runs the history, which says whether anything was lost. Some seeds must.
void on_many_seeds(const std::function<bool(Bench&)>& history) {
    int losses = 0;
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        SCOPED_TRACE(seed);
        Bench bench{FakeMachine{seed}};
        losses += history(bench) ? 1 : 0;
    }
    EXPECT_GT(losses, 2);
}

TEST(APowerCut, LeavesEveryDurableCommitWhateverBecomesOfUnsyncedBytes) {
    on_many_seeds([](Bench& bench) {
        Store store = bench.open();
        must(store.append({"k", "durable"}, Durability::durable));
        must(store.append("k", "written"));
        bench.machine.cut_power();
        EXPECT_TRUE(bench.holds("k 1 durable"));
        return !bench.holds("k 2 written");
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
            on_many_seeds([&](Bench& bench) {
                must(bench.open().append({"j", "safe"}, Durability::durable));
                bench.fail_a_sync("j");
                Reader reader =
                    must(bench.open().read("j", Position::beginning(), {Durability::durable}));
                EXPECT_EQ(must(reader.next())->payload, "safe");
                bench.replace_the_end();
                Store other = bench.open();
                sequel(other);
                const bool is_lost = drain(other.read("j")).size() == 1;
                bench.fail("read", reads);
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
    on_many_seeds([](Bench& bench) {
        Store writer = bench.open();
        must(writer.append("k", "mine"));
        Store other = bench.open();
        bench.fail("sync");
        EXPECT_FALSE(other.append({"k", "other"}, Durability::durable));
        bench.replace_the_end();
        Store compactor = bench.open();
        must(compact(compactor));
        const bool is_lost = !bench.holds("k 1 mine");
        const bool goes_on = writer.append("k", "more").has_value();
        EXPECT_FALSE(is_lost && (goes_on || writer.flush()));
        return is_lost;
    });
}

TEST(AFailedSync, AndThenAReadErrorLeaveNoWriterBuildingOnFramesThatAreGone) {
    for (int reads = 0; reads < 4; ++reads) {
        on_many_seeds([&](Bench& bench) {
            bench.fail_a_sync();
            Store stale = bench.open();
            bench.replace_the_end();
            bench.fail("read", reads);
            (void)stale.read("k");
            bench.fail("nothing");
            must(stale.append("k", "last"));
            must(stale.close());
            EXPECT_THAT(must(verify(bench.open())).damage, ::testing::IsEmpty());
            return !bench.holds("k 1 doomed");
        });
    }
}

TEST(AFailedSync, DoesNotMakeAReaderSkipSequencesThatAreGivenOutAgain) {
    on_many_seeds([](Bench& bench) {
        bench.fail_a_sync();
        const Store stale = bench.open();
        // A durable reader looks at the device, and so drops what only the cache held.
        (void)must(bench.open().read("k", Position::beginning(), {Durability::durable})).next();
        Reader reader = must(stale.read("k"));
        const Lines before = drain(reader);
        bench.replace_the_end();
        const Lines after = drain(reader);
        const bool is_lost = !bench.holds("k 1 doomed");
        EXPECT_TRUE(!after.empty() && after.back().ends_with(noise(1, 9000))) << before.size();
        return is_lost;
    });
}

}  // namespace
}  // namespace streamfile::testing
