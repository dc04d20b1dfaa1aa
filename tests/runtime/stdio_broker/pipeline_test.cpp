#include "format/pipe/pipe_line.hpp"
#include "tests/support/any_record.hpp"
#include "tests/support/sanitized.hpp"
#include "tests/support/tool_fixture.hpp"

#include <fmt/format.h>
#include <csignal>
#include <set>
#include <sstream>
#include <thread>

namespace streamfile::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

Command stage(const Words& flags = {}) {
    return joined({built("tests/programs/stage")}, flags);
}

/// Returns each line as `KEY PAYLOAD`, followed by ` #COUNT` if it has a retry count.
Words summary(const std::string& out) {
    Words found;
    detail::PipeLineParser parser;
    detail::EnvelopeOpener opener;
    std::istringstream lines{out};
    for (std::string text; std::getline(lines, text);) {
        const detail::PipeLine line = parser.parse({text}).value().value();
        Record record;
        record.payload = line.payload;
        opener.open(record);
        const auto count = record.headers.find("x-ruststream-retry-count");
        found.push_back(fmt::format("{} {}{}{}", line.key, record.payload, count ? " #" : "",
                                    count.value_or("")));
    }
    return found;
}

Words summary_of_quiet(const Command& command, std::string_view input = {}) {
    const Finished finished = run(command, input);
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.err, "");
    return summary(finished.out);
}

std::size_t peak_kib(const Finished& finished) {
    return std::stoull(finished.err.substr(finished.err.rfind("peak KiB ") + 9));
}

class Pipeline : public ToolTest {};

TEST_F(Pipeline, TheExampleShipsRetriesAndReviews) {
    const Finished finished = run(
        in_shell(R"("$@" ship | "$@" retry | "$@" review)", {built("examples/pipeline/pipeline")}),
        "[orders] {\"id\":1}\n[orders] {\"id\":2}\n[orders] {\"id\":3}\n[orders] {\n[audit] a\n");
    EXPECT_EQ(finished.status, 0);
    EXPECT_THAT(
        summary(finished.out),
        UnorderedElementsAre(
            "audit a", R"(shipments {"id":3})", R"(shipments {"id":2})",
            HasSubstr(R"(reviews {"attempts":"1","order":"{","reason":"undecodable)"),
            R"(reviews {"attempts":"3","order":"{\"id\":1}","reason":"max_attempts reached"})"));
}

TEST_F(Pipeline, AStageHandlesItsKeyAndLinesWithNoneAndPassesTheRestUnchanged) {
    const std::string input = "[in] a\n [ other|7 ]  rs1:? \nb\n[4, 5]\n[6, 7]\n";
    const Finished finished = run(stage(), input);
    expect_ended(finished, 0, {"line 4"});
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1);
    EXPECT_THAT(finished.out, HasSubstr(" [ other|7 ]  rs1:? \n"));
    EXPECT_THAT(summary(run(stage({"filter"}), input).out),
                ElementsAre("out a", "out b", "out [4, 5]", "out [6, 7]"));
}

TEST_F(Pipeline, AStageLetsWaitingCopiesGoOutAtTheEndOfInput) {
    for (const Words& flags : {Words{}, Words{"polled"}}) {
        EXPECT_THAT(summary_of_quiet(stage(flags), "[in] a\n[in] soon"),
                    ElementsAre("out a", "retry soon #1"));
    }
    EXPECT_THAT(summary(run(stage({"loopback"}), "soon").out), ElementsAre("dead soon #3"));
}

TEST_F(Pipeline, AStageReadsAFileAndDoesNotWaitToFillItsLastBatch) {
    write_file(file, numbered_lines("", 6));
    EXPECT_THAT(summary_of_quiet(in_shell("\"$@\" <" + file, stage({"batch"}))),
                ElementsAre("out 4", "out 2"));
}

TEST_F(Pipeline, ASignalSendsOnWaitingCopiesAndAllThatWasNotHandled) {
    for (const int signal : {SIGINT, SIGTERM}) {
        Child child{stage({"impatient"})};
        child.write("late\nkeep\nblock\nqueued\n[other] read\n");
        ASSERT_EQ(child.read_line(), "[other] read");
        child.signal(signal);
        std::string out;
        while (const auto line = child.read_line()) out += *line + '\n';
        // The signal may come before or after a message is handled, so some lines can vary. Either
        // way, each message must be in the output once.
        EXPECT_THAT(summary(out), UnorderedElementsAre(HasSubstr("retry late"), "retry keep",
                                                       HasSubstr(" block"), "retry queued"));
    }
}

TEST_F(Pipeline, AStoppedStageStillPassesOnWhatAnEarlierOneWritesAsItStops) {
    Child child{stage()};
    child.write("late\nready\n");
    ASSERT_THAT(child.read_line().value(), HasSubstr("ready"));
    child.signal(SIGINT);
    EXPECT_THAT(summary(child.read_line().value()), ElementsAre("retry late #1"));
    child.write("[in] straggler\n");
    const Finished finished = child.wait();
    EXPECT_EQ(finished.status, 0);
    EXPECT_THAT(summary(finished.out), ElementsAre("retry straggler"));
}

TEST_F(Pipeline, HalfALineThatADyingWriterLeftIsNoMessage) {
    for (const Command& command : {stage(), append_command({"--input", "pipe", "--ack"})}) {
        Child child{command};
        child.write("[in] whole\n[in] hal");
        ASSERT_TRUE(child.read_line());
        child.signal(SIGINT);
        const Finished finished = child.wait();
        expect_ended(finished, 1, {"line 2", "cut it short"});
        EXPECT_EQ(finished.out, "");
    }
}

TEST_F(Pipeline, AppendOutlivesASignalUntilItsInputFallsSilent) {
    Child child{append_command({"--input", "pipe", "--ack"})};
    for (int sequence = 1; sequence <= 6; ++sequence) {
        child.write("[in] line\n");
        ASSERT_EQ(child.read_line(), fmt::format("in {}", sequence));
        if (sequence == 1) child.signal(SIGTERM);
        std::this_thread::sleep_for(std::chrono::milliseconds{700});
    }
    EXPECT_EQ(child.read_line(), std::nullopt);
    EXPECT_EQ(child.wait().status, 128 + SIGTERM);
}

TEST_F(Pipeline, CtrlCOnAWholePipelineGetsEveryWaitingCopyIntoTheFile) {
    // The shell has a process group of its own. It traps SIGINT, so that it survives to wait for
    // the programs of the pipeline.
    Child pipeline{
        joined({"setsid"},
               in_shell(fmt::format(R"(trap : INT; "$@" | "$@" | {} append {} --input pipe --ack)",
                                    built("tools/ssctl"), file),
                        stage()))};
    std::string input;
    for (int count = 0; count < 20'000; ++count) input += "late\n";
    pipeline.write(input + "ready\n");
    ASSERT_EQ(pipeline.read_line(), "out 1");
    ASSERT_EQ(::kill(-pipeline.pid(), SIGINT), 0);
    EXPECT_THAT(pipeline.wait().out, ::testing::EndsWith("retry 20000\n"));
}

TEST_F(Pipeline, AClosedPipeEndsAStageQuietlyWhetherBusyOrIdle) {
    const Finished busy = run(in_shell(R"(yes 2>&- | { "$@"; echo $? >&2; } | head -1)", stage()));
    EXPECT_EQ(busy.err, "0\n");

    Child idle{in_shell(R"("$@"; kill -KILL $$)", stage())};
    idle.write("late\nready\n");
    ASSERT_TRUE(idle.read_line());
    idle.close_output();
    EXPECT_EQ(idle.wait().err, "");
}

TEST_F(Pipeline, AStageReportsOutputThatFails) {
    expect_ended(run(in_shell(R"("$@" >/dev/full)", stage()), "a\n"), 1, {"No space left"});
    expect_ended(run(in_shell(R"("$@" <&-)", stage())), 1, {"standard input is closed"});
}

TEST_F(Pipeline, AReaderThatTakesNothingCannotKeepAStoppedStageAlive) {
    const std::string fifo = dir / "fifo";
    // The stage holds the reading end of its own output, and never reads it. By the time it has
    // taken this much input, that pipe is full.
    Child child{
        in_shell(fmt::format(R"(mkfifo {0} && exec "$@" 1<>{0})", fifo), stage({"impatient"}))};
    child.write(numbered_lines("[other] " + std::string(1000, 'x'), 600));
    child.signal(SIGTERM);
    expect_ended(child.wait(), 1, {"was not read", "are lost"});
}

TEST_F(Pipeline, LinesOfSeveralWorkersNeverMix) {
    const std::string input = numbered_lines(std::string(5000, 'x'), 2000);
    std::multiset<std::string> expected;
    std::istringstream lines{input};
    for (std::string line; std::getline(lines, line);) expected.insert("out " + line);
    const Words found = summary_of_quiet(stage({"workers"}), input);
    EXPECT_TRUE(std::multiset(found.begin(), found.end()) == expected);
}

TEST_F(Pipeline, AMillionLinesTakeLittleMemoryAndFewWritesEvenWithASlowReader) {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer's memory is not the stage's";
    const std::string calls = dir / "calls";
    const Finished finished = run(in_shell(
        R"(seq -f '[in] %0100.0f' 1000000 | "$@" | { sleep 1; wc -l; })",
        joined({"strace", "-f", "--seccomp-bpf", "-e", "write", "-o", calls}, stage({"peak"}))));
    EXPECT_EQ(finished.out, "1000000\n");
    EXPECT_LT(peak_kib(finished), 32 << 10);
    std::size_t writes = 0;
    std::istringstream lines{read_file(calls)};
    for (std::string line; std::getline(lines, line);) writes += line.find("write(1,") != line.npos;
    EXPECT_THAT(writes, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(100'000)));
}

TEST_F(Pipeline, AStageSkipsALinePastTheLimitWithoutHoldingIt) {
    const Finished finished = run(in_shell(
        R"({ echo a; head -c 400M /dev/zero | tr '\0' x; echo; echo b; echo '[1,'; } | "$@")",
        stage({"peak"})));
    expect_ended(finished, 1, {"line 2 is skipped: longer than the limit", "line 4", "1 bad line"});
    EXPECT_THAT(summary(finished.out), ElementsAre("out a", "out b", "out [1,"));
    EXPECT_TRUE(is_sanitized || peak_kib(finished) < 100 << 10) << finished.err;
}

TEST_F(Pipeline, InputIsTheSameHoweverItWasSaved) {
    for (const std::string input :
         {"[in] é\n[k] b\n", "[in] é\r\n[k] b\r\n", "\ufeff[in] é\n\ufeff[k] b\n",
          "\n[in] é\n\r\n \n[k] b\n\n", "[in] é\n[k] b"}) {
        EXPECT_THAT(summary_of_quiet(stage(), input), UnorderedElementsAre("out é", "k b"));
        std::filesystem::remove(file);
        append({"--input", "pipe"}, input);
        EXPECT_THAT(summary(cat({"--format", "pipe"})), ElementsAre("in é", "k b"));
    }
}

TEST_F(Pipeline, Utf16AndLatin1AreNamedWithTheirLine) {
    for (const auto& [input, line] : {std::pair{"[in] a\n[in] caf\xe9\n"s, "line 2"},
                                      {"\xff\xfe[\0k\0]\0\n\0"s, "line 1"},
                                      {"[\0k\0]\0\n\0"s, "line 1"},
                                      {"\0[\0k\0]\0\n"s, "line 1"}}) {
        for (const Command& command : {stage(), append_command({"--input", "pipe"})}) {
            expect_ended(run(command, input), 1, {line, "UTF-16 or Latin-1"});
        }
    }
}

TEST_F(Pipeline, AppendKeepsTimesAndNeedsAKeyForEachLine) {
    append({"--input", "pipe", "--key", "spare", "--header", "h=v"},
           "[2031-05-06T07:08:09.5 | k | 40] a\n[2031-05-06T07:08:10] b\n");
    EXPECT_EQ(cat(),
              "2031-05-06T07:08:09.500000000Z k 1 [h=v] a\n"
              "2031-05-06T07:08:10.000000000Z spare 1 [h=v] b\n");
    expect_ended(run(append_command({"--input", "pipe"}), "[k] a\nb\n"), 1,
                 {"line 2", "--key", "1 record"});
}

TEST_F(Pipeline, AFollowedFileFlowsThroughAStageIntoAnother) {
    const std::string second = dir / "second.ss";
    Store first = Store::open(file).value();
    Child pipeline{in_shell(
        fmt::format(R"({} -f --format pipe {} | "$@" | {} append {} {})", built("tools/ssdump"),
                    file, built("tools/ssctl"), second, "--input pipe --ack"),
        stage())};
    for (const std::string ack : {"out 1", "out 2"}) {
        ASSERT_TRUE(first.append("in", "a"));
        EXPECT_EQ(pipeline.read_line(), ack);
    }
    ASSERT_TRUE(first.mark_end_of_stream());
    expect_ended(pipeline.wait(), 0);
}

TEST_F(Pipeline, AnyHeadersAndPayloadSurviveFromFileToFileThroughAStage) {
    std::vector<Contents> sent;
    ASSERT_TRUE(rc::check([&] {
        for (int round = 0; round < 20; ++round) sent.push_back(any_contents());
    }));
    Batch batch;
    for (const Contents& one : sent) {
        batch.add({"in", one.payload, one.owned_headers(), one.partition_key});
    }
    ASSERT_TRUE(Store::open(file).value().commit(batch));

    const std::string second = dir / "second.ss";
    expect_ended(run({built("tools/ssctl"), "append", second, "--input", "pipe"},
                     run(stage(), cat({"--format", "pipe"})).out),
                 0);
    std::vector<Contents> received;
    Reader reader = Store::open(second).value().read("out").value();
    while (const auto record = reader.next().value()) received.push_back(Contents::of(*record));
    EXPECT_TRUE(received == sent);
}

}  // namespace
}  // namespace streamfile::testing
