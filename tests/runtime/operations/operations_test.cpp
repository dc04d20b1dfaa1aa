#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/overview.hpp>

#include "engine/store/handle.hpp"
#include "runtime/operations/redrive.hpp"
#include "runtime/persistence/entries.hpp"
#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <fmt/format.h>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using Route = Redriven::Route;
using Answer = std::function<Outcome(const Record&, Context&)>;

Outcome acks(const Record& /*record*/, Context& /*context*/) {
    return ack();
}

Outcome gives_up(const Record& /*record*/, Context& /*context*/) {
    return dead_letter("a bug");
}

/// Returns a handler that answers `retry_after(delay)` to the first delivery of a message that
/// starts with `payload`, and acks every other delivery.
Answer puts_off(const std::string& payload, std::chrono::milliseconds delay = 1h) {
    return [=](const Record& record, Context& context) {
        const bool waits = record.payload.starts_with(payload) && context.attempt() == 1;
        return waits ? retry_after(delay) : ack();
    };
}

class Operations : public FileTest {
protected:
    /// Subscribes a handler that adds each delivery to `seen` as `PAYLOAD#ATTEMPT`, without the
    /// dots that pad a payload.
    Subscription& subscribe(FileBroker& file, const Answer& answer, const std::string& name = "s") {
        const auto handler = [this, answer](const Record& record, Context& context) {
            seen.add(fmt::format("{}#{}", record.payload.substr(0, record.payload.find('.')),
                                 context.attempt()));
            return answer(record, context);
        };
        return file.subscribe("in", handler).name(name).max_attempts(3).dead_letter("dead");
    }

    /// Runs a subscription until it has no lag, and returns the deliveries of this run.
    Lines consume(const Answer& answer = acks, const std::string& name = "s") {
        const std::size_t before = seen.lines().size();
        App app = make_app();
        subscribe(app.broker(FileBroker{path}), answer, name);
        must(app.start());
        eventually([&] {
            must(app.health());
            const auto all = must(subscriptions(store));
            return std::ranges::any_of(
                all, [&](const SubscriptionInfo& one) { return one.name == name && one.lag == 0; });
        });
        must(app.stop());
        const Lines all = seen.lines();
        return {all.begin() + static_cast<std::ptrdiff_t>(before), all.end()};
    }

    /// Commits "1" up to `count` one by one, each padded to 1 KiB.
    void append_kibs(std::size_t count) {
        for (const std::string& number : numbers(count)) must(append_kib(number));
    }

    Result<Appended> append_kib(std::string payload) {
        payload.resize(1024, '.');
        return store.append("in", payload);
    }

    [[nodiscard]] detail::KeyRange held(std::string_view key) const {
        must(detail::Access::handle(store).refresh());
        return must(detail::Access::handle(store).range(key));
    }

    [[nodiscard]] std::uint64_t not_redriven() const {
        return must(dead_letters(store)).at(0).not_redriven;
    }

    [[nodiscard]] std::map<std::string, std::string> entries(std::string_view prefix) const {
        std::map<std::string, std::string> found;
        must(detail::Access::handle(store).refresh());
        must(detail::Access::handle(store).for_each_entry(
            prefix, [&](auto name, auto value) { found.emplace(name, value); }));
        return found;
    }

    /// Makes every waiting retry fall due an hour earlier, as if an hour had passed.
    void bring_retries_due() {
        detail::Commit commit{detail::Purpose::metadata};
        for (const auto& [name, value] : entries("sretry/")) {
            auto page = detail::decode_retry_page(value).value();
            for (detail::WaitingRetry& retry : page) retry.due -= 1h;
            commit.set(name, detail::encode(page));
        }
        must(detail::Access::handle(store).commit(commit, Durability::written));
    }

    /// Damages the last place in the file that holds these bytes.
    void flip(std::string_view payload) {
        must(store.close());
        std::string bytes = read_file(path);
        bytes.at(bytes.rfind(payload)) ^= 1;
        write_file(path, bytes);
        go_on_with(path);
    }

    void go_on_with(const std::filesystem::path& other) {
        path = other;
        store = must(Store::open(path, {.durability = Durability::written}));
    }

    Store store = must(Store::open(path, {.durability = Durability::written}));
};
using Redrive = Operations;
using SeekFromOutside = Operations;
using Unsubscribe = Operations;
using RetentionAndRuntime = Operations;
using CopiesAndRuntime = Operations;

TEST_F(Redrive, SendsALetterBackAfreshToItsSubscriptionAlone) {
    must(store.append({"in", "a", Headers{{"trace", "t"}}, "customer"}));
    std::vector<MessageId> ids;
    consume([&](const Record& /*record*/, Context& context) {
        ids.push_back(context.id());
        return retry();
    });
    EXPECT_THAT(consume(acks, "other"), ElementsAre("a#1"));
    EXPECT_EQ(not_redriven(), 1);

    EXPECT_THAT(must(redrive(store, "dead")).sent, ElementsAre(Route{"in", "s", 1}));
    EXPECT_EQ(not_redriven(), 0);
    EXPECT_THAT(consume(acks, "other"), IsEmpty());
    EXPECT_THAT(consume([&](const Record& record, Context& context) {
                    EXPECT_EQ(context.id(), ids.at(0));
                    EXPECT_EQ(Headers{record.headers}, (Headers{{"trace", "t"}}));
                    EXPECT_EQ(record.partition_key, "customer");
                    return ack();
                }),
                ElementsAre("a#1"));

    const Redriven again = must(redrive(store, "dead"));
    EXPECT_THAT(again.sent, IsEmpty());
    EXPECT_EQ(again.done_before, 1);
    EXPECT_THAT(consume(), IsEmpty());
}

TEST_F(Redrive, SendsALetterThatDiesAgainOnceMore) {
    append("in", {"a"});
    consume(gives_up);
    must(redrive(store, "dead"));
    consume(gives_up);
    EXPECT_THAT(stored("dead"), ElementsAre("a", "a"));
    EXPECT_EQ(not_redriven(), 1);
    must(redrive(store, "dead"));
    EXPECT_THAT(consume(), ElementsAre("a#1"));
}

TEST_F(Redrive, SelectsBySequenceAndADryRunWritesNothing) {
    append_numbers(3000);
    consume(gives_up);
    const std::vector<SequenceRange> some{{2999}, {2, 3}, {3, 3}};
    Store read_only = must(Store::open(path, {.read_only = true}));
    EXPECT_THAT(must(redrive(read_only, "dead", {.sequences = some, .dry_run = true})).sent,
                ElementsAre(Route{"in", "s", 4}));
    EXPECT_EQ(error_of(redrive(read_only, "dead")).code, ErrorCode::read_only);
    EXPECT_EQ(not_redriven(), 3000);

    must(redrive(store, "dead", {.sequences = some}));
    EXPECT_THAT(consume(), ElementsAre("2#1", "3#1", "2999#1", "3000#1"));
    const Redriven rest = must(redrive(store, "dead"));
    EXPECT_THAT(rest.sent, ElementsAre(Route{"in", "s", 2996}));
    EXPECT_EQ(rest.done_before, 4);
}

TEST_F(Redrive, RefusesWhatMakesNoSenseAndWritesNothing) {
    append("in", {"a"});
    consume(gives_up);
    const auto refusal = [&](std::string_view key, const RedriveOptions& options = {}) {
        return error_of(redrive(store, key, options)).message;
    };
    EXPECT_THAT(refusal("daed"), HasSubstr("no dead letters; they have gone to dead"));
    EXPECT_THAT(refusal("in"), HasSubstr("no dead letters"));
    EXPECT_THAT(refusal("dead", {.to = "dead"}), HasSubstr("to itself"));
    EXPECT_THAT(refusal("dead", {.to = "a b"}), HasSubstr("a b"));
    EXPECT_THAT(refusal("dead", {.sequences = {{2, 1}}}), HasSubstr("not a range"));
    EXPECT_THAT(refusal("dead", {.sequences = {{2, 2}}}), HasSubstr("its last is 1"));
    EXPECT_THAT(entries("sredrive/"), IsEmpty());
}

TEST_F(Redrive, LeavesTheLettersOfARemovedSubscriptionUntilTheyAreGivenAKey) {
    append("in", {"a"});
    consume(gives_up);
    must(unsubscribe(store, "s"));
    EXPECT_THAT(must(redrive(store, "dead")).stranded, ElementsAre(Route{"in", "s", 1}));
    consume();
    EXPECT_THAT(must(redrive(store, "dead")).stranded, ElementsAre(Route{"in", "s", 1}));
    EXPECT_EQ(not_redriven(), 1);

    EXPECT_THAT(must(redrive(store, "dead", {.to = "in"})).sent, ElementsAre(Route{"in", "", 1}));
    EXPECT_THAT(consume(), ElementsAre("a#1"));
    EXPECT_THAT(consume(acks, "other"), ElementsAre("a#1", "a#1"));
}

TEST_F(Redrive, WaitsForASubscriptionThatStandsPastTheEndToComeBack) {
    append("in", {"a", "b"});
    consume([](const Record& record, Context& context) {
        if (record.payload == "a") return dead_letter("a bug");
        context.seek(Position::sequence(100));
        return ack();
    });
    EXPECT_THAT(must(redrive(store, "dead")).stranded, SizeIs(1));
    must(seek(store, "s", Position::end()));
    must(redrive(store, "dead"));
    EXPECT_THAT(consume(), ElementsAre("a#1"));
}

TEST_F(Redrive, PassesOverOtherRecordsWhateverTheirHeadersClaim) {
    must(store.append("dead", "forged", {{"x-dead-letter-key", "in"}}));
    append("in", {"a"});
    consume(gives_up);
    EXPECT_EQ(must(redrive(store, "dead")).other_records, 1);
    EXPECT_EQ(not_redriven(), 0);
    EXPECT_THAT(consume(), ElementsAre("a#1"));
}

TEST_F(Redrive, ReportsDamagedLettersAndSendsThoseAround) {
    for (const std::string payload : {"before", "spoilt", "after"}) {
        append("in", {payload});
        consume(gives_up);
    }
    flip("spoilt");
    EXPECT_THAT(must(redrive(store, "dead")).damage, ElementsAre(HasSubstr("sequences 2 to 2")));
    EXPECT_THAT(consume(), ElementsAre("before#1", "after#1"));
    EXPECT_EQ(not_redriven(), 1);

    must(repair(store, directory / "repaired.ss"));
    go_on_with(directory / "repaired.ss");
    EXPECT_EQ(must(redrive(store, "dead")).freed, 1);
    EXPECT_EQ(not_redriven(), 0);
}

TEST_F(Redrive, WarnsIfDamageMayHaveTakenTheNoteOfAnEarlierOne) {
    append("in", {"a"});
    consume(gives_up);
    EXPECT_THAT(must(redrive(store, "dead")).damage, IsEmpty());
    // Closing writes a checkpoint, which holds a second copy of the redrive's entry. So the loop
    // below damages every copy that it finds.
    must(store.close());
    std::string bytes = read_file(path);
    for (std::size_t at = 0; (at = bytes.find("sredrive/", at)) != bytes.npos;) bytes[at] ^= 1;
    write_file(path, bytes);
    go_on_with(path);
    EXPECT_THAT(must(redrive(store, "dead", {.dry_run = true})).damage,
                ::testing::Contains(HasSubstr("the note of an earlier redrive")));
}

TEST_F(Redrive, CountsSelectedLettersThatWereFreed) {
    append("in", {"a"});
    consume(gives_up);
    must(set_retention(store, "dead", Retention{.max_bytes = 1}));
    EXPECT_EQ(not_redriven(), 0);
    EXPECT_EQ(must(redrive(store, "dead", {.sequences = {{1, 1}}})).freed, 1);
}

TEST_F(Redrive, SeveralAtOnceInManyCommitsSendEachLetterOnce) {
    append_numbers(200);
    const Lines first_time = consume(gives_up);
    std::atomic<std::uint64_t> sent{0};
    const auto send = [&](Store own) {
        const Result<Redriven> result = detail::redrive_in_commits(own, "dead", {}, 1000);
        ASSERT_TRUE(result) << result.error().message;
        for (const Route& route : result->sent) sent += route.letters;
    };
    {
        const std::jthread one{send, store};
        const std::jthread on_the_same_handle{send, store};
        const std::jthread on_another{send, must(Store::open(path))};
    }
    EXPECT_EQ(sent, 200);
    EXPECT_EQ(consume(), first_time);
}

TEST_F(Redrive, StartsOverWhenAnotherCommitsFirst) {
    append("in", {"a" + std::string(1 << 20, '.'), "b"});
    consume(gives_up);
    const auto overtake = [&](std::uint64_t /*done*/, std::uint64_t /*total*/) {
        must(redrive(store, "dead", {.sequences = {{1, 1}}}));
    };
    const Redriven result = must(redrive(store, "dead", {.progress = overtake}));
    EXPECT_THAT(result.sent, ElementsAre(Route{"in", "s", 1}));
    EXPECT_THAT(consume(), ElementsAre("a#1", "b#1"));
}

TEST_F(SeekFromOutside, BackGivesEachMessageOnceMoreAndKeepsEarlierRetries) {
    append("in", {"a", "b", "c", "d"});
    // `a` and `d` are retried at once, and their retry copies then become waiting retries. For `c`,
    // the original record becomes the waiting retry.
    consume([](const Record& record, Context& context) {
        if (record.payload == "b") return ack();
        return record.payload == "c" || context.attempt() > 1 ? retry_after(1h) : retry();
    });
    const Moved moved = must(seek(store, "s", Position::sequence(2)));
    EXPECT_EQ(moved.from, 7);
    EXPECT_EQ(moved.cancelled_retries, 2);
    EXPECT_THAT(consume(), ElementsAre("b#1", "c#1", "d#1"));
    EXPECT_EQ(stored_subscription().waiting_retries, 1);
}

TEST_F(SeekFromOutside, MovesThePinEitherWay) {
    append("in", {"a", "b"});
    consume(puts_off("a"));
    append("in", {"c"});
    EXPECT_EQ(must(seek(store, "s", Position::end())).cancelled_retries, 1);
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
    must(seek(store, "s", Position::last(2)));
    must(set_retention(store, {.consumed = true}));
    EXPECT_THAT(stored("in"), ElementsAre("b", "c"));

    EXPECT_THAT(error_of(seek(store, "s", Position::sequence(1))).message,
                HasSubstr("its beginning is now 2"));
    EXPECT_THAT(error_of(seek(store, "s", Position::sequence(5))).message,
                HasSubstr("past the end"));
    EXPECT_THAT(consume(), ElementsAre("b#1", "c#1"));
}

TEST_F(Unsubscribe, LeavesNothingBehind) {
    append_numbers(100);
    consume(puts_off(""));
    append("in", {"a"});
    const Unsubscribed gone = must(unsubscribe(store, "s"));
    EXPECT_EQ(gone.lag, 1);
    EXPECT_EQ(gone.cancelled_retries, 100);
    EXPECT_THAT(entries("s"), IsEmpty());
    EXPECT_THAT(entries("p"), IsEmpty());
    EXPECT_THAT(consume(), SizeIs(101));
}

TEST_F(Unsubscribe, AndSeekRefuseAnUnknownOrRunningSubscription) {
    App app = make_app();
    subscribe(app.broker(FileBroker{path}), acks);
    must(app.start());
    for (const Error& error :
         {error_of(unsubscribe(store, "t")), error_of(seek(store, "t", Position::end()))}) {
        EXPECT_EQ(error.code, ErrorCode::not_found);
        EXPECT_THAT(error.message, HasSubstr(R"(no subscription "t"; it has "s")"));
    }
    for (const Error& error :
         {error_of(unsubscribe(store, "s")), error_of(seek(store, "s", Position::end()))}) {
        EXPECT_EQ(error.code, ErrorCode::conflict);
        EXPECT_THAT(error.message, HasSubstr("is running"));
    }
    append("in", {"a"});
    seen.wait_for(1);
    must(app.stop());
}

TEST_F(RetentionAndRuntime, ConsumedFreesAllButWhatIsUnsettledOrWaits) {
    append("in", {"a", "b"});
    consume(acks, "slow");
    append("in", {"c", "d", "e"});
    consume(puts_off("d"));
    must(set_retention(store, {.consumed = true}));
    EXPECT_THAT(stored("in"), ElementsAre("c", "d", "e"));
    consume(acks, "slow");
    must(apply_retention(store));
    EXPECT_THAT(stored("in"), ElementsAre("d", "e"));
}

TEST_F(RetentionAndRuntime, OnlyTheirOwnKeysPolicyFreesDeadLetters) {
    append("in", {"a"});
    consume(gives_up);
    must(set_retention(store, {.max_bytes = 1, .discard_unread = true}));
    EXPECT_THAT(stored("in"), IsEmpty());
    EXPECT_THAT(stored("dead"), ElementsAre("a"));
    must(set_retention(store, "dead", Retention{.max_bytes = 1}));
    EXPECT_THAT(stored("dead"), IsEmpty());
}

TEST_F(RetentionAndRuntime, AtTheLimitAppendsFailAndSettlementsGoThrough) {
    consume(acks, "slow");
    append_kibs(20);
    must(set_retention(store, {.max_bytes = 16 << 10}));
    const Error refused = error_of(append_kib("more"));
    EXPECT_EQ(refused.code, ErrorCode::no_space);
    EXPECT_THAT(refused.message, HasSubstr(R"(subscription "slow")"));

    must(run_until_idle([&](FileBroker& file) {
        subscribe(file, [](const Record& record, Context& context) {
            if (context.attempt() == 1) return retry();
            if (context.attempt() == 2) return retry_after(1ms);
            if (record.payload.starts_with("7.")) return retry();
            context.publish({"out", record.payload});
            return ack();
        });
    }));
    EXPECT_THAT(stored("in"), SizeIs(20)) << "there is no room for copies";
    EXPECT_THAT(stored("dead"), SizeIs(1));
    EXPECT_EQ(held("out").next, 20);

    EXPECT_THAT(consume(acks, "slow"), SizeIs(20));
    must(append_kib("more"));
}

TEST_F(RetentionAndRuntime, RetriesGoOnWithinALimitThatAnotherSubscriptionHolds) {
    consume(acks, "stopped");
    append("in", Lines(4, std::string(50'000, 'x')));
    must(set_retention(store, {.max_bytes = 1 << 20}));
    for (const auto delay : {0ms, 1ms}) {
        std::atomic<int> calls = 0;
        must(run_until_idle([&](FileBroker& file) {
            const auto handler = [&](const Record& record, Context& context) {
                ++calls;
                EXPECT_EQ(record.headers.find(retry_count).value_or("0"),
                          std::to_string(context.attempt() - 1));
                if (context.attempt() < 40) return retry_after(delay);
                context.set("done", context.get("done").value().value_or("") + "x");
                return ack();
            };
            file.subscribe("in", handler).name(std::to_string(delay.count())).max_attempts(40);
        }));
        EXPECT_EQ(calls, 4 * 40);
        EXPECT_LT(must(overview(store)).stored_bytes(), 1 << 20);
    }
    EXPECT_EQ(must(store.get("done")), "xxxxxxxx");
    EXPECT_EQ(must(subscriptions(store)).at(1).waiting_retries, 0);
}

TEST_F(RetentionAndRuntime, ASubscriberIsToldWhatWasDiscardedAndGoesOn) {
    append("in", {"waits"});
    consume(puts_off("waits"));
    bring_retries_due();

    append_kibs(20);
    must(set_retention(store, {.max_bytes = 16 << 10, .discard_unread = true}));
    const Sequence floor = held("in").floor;
    ASSERT_GT(floor, 2);
    App next = make_app();
    subscribe(next.broker(FileBroker{path, {.until = Until::idle}}), acks);
    must(next.start());
    must(next.wait());
    EXPECT_EQ(next.stats().at(0).lost, floor - 1);
    EXPECT_EQ(next.stats().at(0).acked, 22 - floor);
    EXPECT_THAT(log.text(), HasSubstr(fmt::format("sequences 2 to {} of key", floor - 1)));
    EXPECT_THAT(log.text(), HasSubstr("sequences 1 to "));
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
}

TEST_F(CopiesAndRuntime, AnAppCarriesOnThroughCompactionByAnotherProcess) {
    must(set_retention(store, {.consumed = true}));
    App app = make_app();
    subscribe(app.broker(FileBroker{path, {.retry_payload_bytes = 0}}), puts_off("", 20ms));
    must(app.start());
    Lines expected;
    for (const std::string& number : numbers(5)) {
        must(store.append("in", number));
        expected.insert(expected.end(), {number + "#1", number + "#2"});
        const Finished compacted = run({built("tools/ssctl"), "compact", path});
        ASSERT_EQ(compacted.status, 0) << compacted.err;
    }
    seen.wait_for(expected.size());
    EXPECT_THAT(error_of(unsubscribe(store, "s")).message, HasSubstr("is running"));
    must(app.stop());
    EXPECT_THAT(seen.lines(), ::testing::UnorderedElementsAreArray(expected));
    EXPECT_THAT(consume(), IsEmpty());
}

TEST_F(CopiesAndRuntime, ABackupResumesPositionsRetriesAndRedrives) {
    append("in", {"dies"});
    consume(gives_up);
    must(redrive(store, "dead"));
    append("in", {"waits"});
    consume(puts_off("waits"));
    append("in", {"new"});
    const auto waiting = entries("sretry/");
    ASSERT_THAT(waiting, SizeIs(1));

    must(backup(store, directory / "backup.ss"));
    go_on_with(directory / "backup.ss");
    EXPECT_THAT(must(redrive(store, "dead")).sent, IsEmpty());
    EXPECT_THAT(consume(), ElementsAre("new#1"));
    EXPECT_EQ(entries("sretry/"), waiting);
    bring_retries_due();
    must(run_until_idle([&](FileBroker& file) { subscribe(file, acks); }));
    EXPECT_EQ(seen.lines().back(), "waits#2");
}

TEST_F(CopiesAndRuntime, ARepairedFileStopsNoSubscription) {
    append("in", {"waits-spoilt"});
    consume(puts_off("waits"));
    bring_retries_due();
    for (const std::string payload : {"before", "unread-spoilt", "after"}) append("in", {payload});
    flip("waits-spoilt");
    flip("unread-spoilt");
    must(repair(store, directory / "repaired.ss"));
    go_on_with(directory / "repaired.ss");

    must(run_until_idle([&](FileBroker& file) { subscribe(file, acks); }));
    EXPECT_THAT(seen.lines(), ElementsAre("waits-spoilt#1", "before#1", "after#1"));
    EXPECT_THAT(log.text(), HasSubstr("lost before it was repaired"));
    EXPECT_EQ(stored_subscription().waiting_retries, 0);
}

}  // namespace
}  // namespace streamfile::testing::runtime
