#include "tests/support/tool_fixture.hpp"

#include <streamfile/limits.hpp>

#include <algorithm>
#include <csignal>

namespace streamfile::testing {
namespace {

using namespace std::string_literals;
using ::testing::EndsWith;
using SsctlAppend = ToolTest;

TEST_F(SsctlAppend, TextIsTheSameHoweverItWasSaved) {
    int variant = 0;
    for (const char* input : {"één\n two \n", "één\n two ", "één\r\n two \r\n",
                              "\xef\xbb\xbféén\n two \n", "\n\néén\r\n\r\n two \n\n"}) {
        const std::string key = std::to_string(++variant);
        append({"--key", key}, input);
        EXPECT_EQ(payloads({"--key", key}), "één\n two \n") << input;
    }
}

TEST_F(SsctlAppend, RawKeepsEveryByteAndEveryEmptyLine) {
    std::string input = "\xef\xbb\xbf\r\n\n\n";
    for (int byte = 0; byte < 256; ++byte) input += static_cast<char>(byte);
    append({"--key", "k", "--input", "raw"}, input);
    EXPECT_EQ(payloads(), input + '\n');
}

TEST_F(SsctlAppend, NoInputMakesAFileWithNoRecords) {
    append({"--key", "k"}, "");
    EXPECT_EQ(cat(), "");
}

TEST_F(SsctlAppend, ABadLineIsNamedAndAllBeforeItIsKept) {
    const Finished finished = run(append_command({"--key", "k"}), "one\n\ntwo\ncaf\xe9\nfive\n");
    expect_ended(finished, 1, {"line 4", "0xe9", "Latin-1", "2 records"});
    EXPECT_EQ(payloads(), "one\ntwo\n");
}

TEST_F(SsctlAppend, Utf16IsNamedWithOrWithoutItsMark) {
    for (const std::string& input : {"\xff\xfe{\0}\0\n\0"s, "\xfe\xff\0{\0}\0\n"s, "{\0}\0\n\0"s}) {
        for (const char* format : {"text", "ndjson"}) {
            expect_ended(run(append_command({"--key", "k", "--input", format}), input), 1,
                         {"line 1", "UTF-16", "0 records"});
        }
    }
}

TEST_F(SsctlAppend, LinesThatEndInCrAloneAreNotTakenForOneRecord) {
    expect_ended(run(append_command({"--key", "k"}), "one\rtwo\r"), 1, {"CR alone"});
}

TEST_F(SsctlAppend, APayloadMayReachTheLimitButNotPassIt) {
    const std::string longest(limits::payload_bytes, 'x');
    const Finished finished =
        run(append_command({"--key", "k", "--input", "raw"}), longest + '\n' + longest + "x\n");
    expect_ended(finished, 1, {"line 2", "limit", "1 record"});
    EXPECT_TRUE(payloads() == longest + '\n');
}

TEST_F(SsctlAppend, AnEndlessLineIsRefusedWithoutReadingItAll) {
    Child ssctl{append_command({"--key", "k"})};
    ssctl.write("first\n");
    const std::string mebibyte(1 << 20, 'x');
    int taken = 0;
    while (taken < 100 && ssctl.write(mebibyte)) ++taken;
    EXPECT_LT(taken, 70);
    expect_ended(ssctl.wait(), 1, {"line 2", "limit of 64.0 MiB", "1 record"});
}

TEST_F(SsctlAppend, HeadersGoOnEveryRecordInTheirOrder) {
    append({"--header", "Z=a=b", "--key", "k", "--header", "a="}, "one\ntwo\n");
    EXPECT_THAT(cat({"--count", "1"}), EndsWith(" k 1 [Z=a=b, a=] one\n"));
    EXPECT_THAT(cat(), EndsWith(" k 2 [Z=a=b, a=] two\n"));
}

TEST_F(SsctlAppend, NdjsonFallsBackOnTheFlagsAndKeepsItsTimestamp) {
    append({"--input", "ndjson", "--key", "other", "--header", "a=flag", "--header", "b=flag"},
           "\xef\xbb\xbf"
           R"({"key":"k","sequence":9,"timestamp":"2020-01-02T03:04:05.6+01:00","payload":"x"})"
           "\r\n \n"
           R"({"timestamp":"1969-12-31","headers":{"A":"line"},"payload":{"id": 7}})");
    EXPECT_EQ(cat({"--key", "k"}), "2020-01-02T02:04:05.600000000Z k 1 [a=flag, b=flag] x\n");
    EXPECT_EQ(cat({"--key", "other"}),
              "1969-12-31T00:00:00.000000000Z other 1 [A=line, b=flag] {\"id\": 7}\n");
}

TEST_F(SsctlAppend, NdjsonNeedsAValidKeyFromSomewhere) {
    const Command command = append_command({"--input", "ndjson"});
    const std::string good = R"({"key":"k","payload":"kept"})" + "\n"s;
    expect_ended(run(command, good + R"({"payload":""})"), 1, {"line 2", "--key", "1 record"});
    expect_ended(run(command, good + R"({"key":"a b","payload":""})"), 1, {"line 2", "\"a b\""});
    EXPECT_EQ(payloads(), "kept\nkept\n");
}

TEST_F(SsctlAppend, UnknownFieldsAreMentionedOnce) {
    const std::string line = R"({"key":"k","header":{},"payload":"x"})" + "\n"s;
    const Finished finished = run(append_command({"--input", "ndjson"}), line + line);
    expect_ended(finished, 0, {"line 1", "\"header\""});
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1);
    EXPECT_EQ(payloads(), "x\nx\n");
}

TEST_F(SsctlAppend, AcksComeInTheOrderOfTheInput) {
    append({"--key", "b"}, "earlier\n");
    const Finished finished =
        run(append_command({"--input", "ndjson", "--key", "a", "--ack"}),
            "{\"payload\":1}\n{\"key\":\"b\",\"payload\":2}\n{\"payload\":3}");
    EXPECT_EQ(finished.out, "a 1\nb 2\na 2\n");
}

TEST_F(SsctlAppend, APauseCommitsTheWholeLinesSoFar) {
    Child ssctl{append_command({"--key", "k", "--ack"})};
    ssctl.write("one\ntw");
    EXPECT_EQ(ssctl.read_line(), "k 1");
    EXPECT_EQ(run(dump_command("cat", {"--format", "raw"})).out, "one\n");
    ssctl.write("o\n");
    EXPECT_EQ(ssctl.read_line(), "k 2");
    expect_ended(ssctl.wait(), 0);
    EXPECT_EQ(payloads(), "one\ntwo\n");
}

TEST_F(SsctlAppend, ZstdShrinksTheFileAndChangesNoRecord) {
    const std::string lines = numbered_lines("a line that is much like the others, ", 50'000);
    append({"--key", "k", "--compress", "zstd", "--durability", "written"}, lines);
    EXPECT_LT(std::filesystem::file_size(file), lines.size() / 4);
    EXPECT_TRUE(payloads() == lines);
}

TEST_F(SsctlAppend, AKillLosesNoAcknowledgedRecord) {
    const std::string lines = numbered_lines("some record or other, number ", 400'000);
    for (const std::string durability : {"durable", "written"}) {
        Child ssctl{append_command({"--key", durability, "--durability", durability, "--ack"})};
        ssctl.write(std::string_view{lines}.substr(0, 100'000));
        ASSERT_EQ(ssctl.read_line(), durability + " 1");
        ssctl.write(std::string_view{lines}.substr(100'000));
        ssctl.signal(SIGKILL);
        const Finished killed = ssctl.wait();
        ASSERT_EQ(killed.status, 128 + SIGKILL);

        append({"--key", "after"}, "the next writer\n");
        const std::string kept = payloads({"--key", durability});
        EXPECT_GE(std::ranges::count(kept, '\n'), 1 + std::ranges::count(killed.out, '\n'));
        EXPECT_TRUE(lines.starts_with(kept));
        expect_ended(run(dump_command("verify")), 0);
    }
}

TEST_F(SsctlAppend, AFileThatCannotGrowStopsItAndTheCountIsTrue) {
    append({"--key", "first"}, "makes the file\n");
    const std::string lines = numbered_lines("some record or other, number ", 800'000);
    const Finished finished =
        run(in_shell(R"(ulimit -f 24000 && exec "$@")", append_command({"--key", "k"})), lines);

    const std::string kept = payloads({"--key", "k"});
    const auto count = std::ranges::count(kept, '\n');
    expect_ended(finished, 1,
                 {"from line " + std::to_string(count + 1) + " on is not stored",
                  "appending " + std::to_string(count) + " records"});
    EXPECT_TRUE(lines.starts_with(kept));
}

TEST_F(SsctlAppend, AcksThatNobodyReadsEndItQuietlyButNotAsASuccess) {
    Child ssctl{append_command({"--key", "k", "--ack"})};
    ssctl.close_output();
    ssctl.write("one\n");
    const Finished finished = ssctl.wait();
    EXPECT_EQ(finished.status, 1);
    EXPECT_EQ(finished.err, "");
}

TEST_F(SsctlAppend, AFileIsNotFedToItself) {
    append({"--key", "k"}, "one\n");
    const Command command = append_command({"--key", "k", "--input", "raw"});
    expect_ended(run(in_shell(R"(exec "$@" <"$3")", command)), 1, {"itself"});
    EXPECT_EQ(payloads(), "one\n");
}

TEST_F(SsctlAppend, InputThatCannotBeReadIsAnError) {
    expect_ended(run(in_shell(R"(exec "$@" <.)", append_command({"--key", "k"}))), 1,
                 {"cannot read standard input"});
}

TEST_F(SsctlAppend, WrongUsageCreatesNoFile) {
    const auto refused = [&](const Words& flags, const std::string& phrase) {
        expect_ended(run(append_command(flags), "one\n"), 2, {phrase, "ssctl append --help"});
    };
    refused({}, "--key is required");
    refused({"--key", "a/b"}, "A-Z a-z 0-9");
    refused({"--key", std::string(250, 'k')}, "249");
    refused({"--key", "a", "--key", "b"}, "--key");
    refused({"--key", "k", "--header", "bare"}, "NAME=VALUE");
    refused({"--key", "k", "--header", "h=" + std::string(limits::header_bytes, 'v')}, "limit");
    refused({"--key", "k", "--input", "csv"}, "text, ndjson, raw");
    refused({"--key", "k", "--durability", "1"}, "durable, written");
    refused({"--key", "k", "--compress", "gzip"}, "none, zstd");
    EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

}  // namespace
}  // namespace streamfile::testing
