#include "runtime/operations/redrive.hpp"
#include "tests/runtime/operations/operations_fixture.hpp"

#include <thread>

namespace streamfile::testing::runtime {
namespace {

using Route = Redriven::Route;
using Redrive = Operations;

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

}  // namespace
}  // namespace streamfile::testing::runtime
