// Tests of the commands with which an operator looks at a running queue and steers it.

#include "tests/support/runtime_fixture.hpp"
#include "tests/support/tool_fixture.hpp"

#include <nlohmann/json.hpp>

namespace streamfile::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class QueueTools : public ToolTest {
protected:
    [[nodiscard]] Command ctl_command(const std::string& command, const Words& flags) const {
        return joined({built("tools/ssctl"), command, file}, flags);
    }
    static std::string output_of(const Command& command) {
        const Finished finished = run(command);
        expect_ended(finished, 0);
        return finished.out;
    }
    void wait_for(const Command& command, const std::string& text) const {
        eventually([&] { return output_of(command).find(text) != std::string::npos; });
    }
};

TEST_F(QueueTools, AnOutageIsPausedLookedAtFixedHurriedAndResumed) {
    append({"--key", "jobs", "--header", "order=17"}, "first\n");
    append({"--key", "jobs", "--delay", "2h", "--partition-key", "p"}, "second\n");
    const std::string fixed = dir / "fixed";
    Child service{ctl_command(
        "consume", {"--key", "jobs", "--name", "mail", "--shared", "--retry-after", "1h", "--",
                    "sh", "-c", R"sh(test -e "$0" && echo "$(cat)")sh", fixed})};
    wait_for(dump_command("waiting"), "jobs 2");
    wait_for(dump_command("waiting"), "jobs 1");

    EXPECT_THAT(output_of(ctl_command("pause", {"--name", "mail"})), HasSubstr("paused"));
    EXPECT_THAT(output_of(dump_command("info")), ContainsRegex("mail.*paused"));
    const std::string listed = output_of(dump_command("waiting", {"--json", "--name", "mail"}));
    const auto first = nlohmann::json::parse(listed.substr(0, listed.find('\n')));
    EXPECT_EQ(first["reason"], "retry");
    EXPECT_EQ(first["attempts"], 1);
    EXPECT_THAT(listed, HasSubstr(R"("attempts":0,"reason":"delay","error":null)"));
    EXPECT_EQ(payloads({"--header", "order=17"}), "first\n");
    EXPECT_EQ(payloads({"--partition-key", "p"}), "second\n");
    EXPECT_THAT(output_of(dump_command("trace", {"--id", "jobs/1"})),
                HasSubstr("mail, as jobs 1: waiting"));
    const std::string metrics = output_of(dump_command("info", {"--prometheus"}));
    EXPECT_THAT(metrics,
                ContainsRegex(R"(_waiting_messages\{.*subscription="mail",key="jobs"\} 2)"));
    EXPECT_THAT(metrics, ContainsRegex(R"(_paused\{[^}]*\} 1)"));

    output_of({"touch", fixed});
    EXPECT_EQ(output_of(ctl_command("waiting", {"--name", "mail", "--now", "--sequence", "1"})),
              "hurried 1 waiting message of mail\n");
    output_of(ctl_command("resume", {"--name", "mail"}));
    EXPECT_EQ(service.read_line(), "first");
    EXPECT_EQ(output_of(ctl_command("waiting", {"--name", "mail", "--cancel"})),
              "cancelled 1 waiting message of mail\n");
    EXPECT_EQ(output_of(dump_command("waiting")), "");
    EXPECT_THAT(output_of(dump_command("info")), Not(HasSubstr("paused")));
}

TEST_F(QueueTools, BadInputIsExplainedAndChangesNothing) {
    append({"--key", "jobs"}, "a\n");
    output_of(
        ctl_command("consume", {"--key", "jobs", "--name", "mail", "--until-idle", "--", "true"}));
    const std::uintmax_t size = std::filesystem::file_size(file);
    expect_ended(run(ctl_command("pause", {"--name", "mial"})), 1,
                 {"no subscription \"mial\"", "\"mail\""});
    expect_ended(run(dump_command("waiting", {"--name", "mial"})), 1, {"no subscription"});
    expect_ended(run(ctl_command("waiting", {"--name", "mail"})), 2, {"--now or --cancel"});
    expect_ended(run(ctl_command("waiting", {"--name", "mail", "--now", "--sequence", "1"})), 1,
                 {"no message with sequence 1"});
    expect_ended(run(append_command({"--key", "jobs", "--delay", "soon"}), "b\n"), 2,
                 {"--delay", "soon"});
    expect_ended(run(append_command({"--key", "jobs", "--delay", "106000d"}), "b\n"), 2,
                 {"100 years"});
    expect_ended(run(dump_command("trace", {"--id", "jobs/2"})), 1, {"jobs"});
    EXPECT_EQ(std::filesystem::file_size(file), size);
}

TEST_F(QueueTools, ADelaySurvivesNdjsonAndATimeThatCannotBeReadIsRefused) {
    append({"--input", "ndjson"},
           R"({"key":"jobs","payload":"a","deliver_at":"2030-01-02T03:04:05Z"})"
           "\r\n");
    EXPECT_THAT(cat({"--format", "ndjson"}), HasSubstr(R"("deliver_at":"2030-01-02T03:04:05)"));
    const Finished refused = run(append_command({"--input", "ndjson"}),
                                 R"({"key":"jobs","payload":"b","deliver_at":"01/02/2030"})"
                                 "\n");
    expect_ended(refused, 1, {"write the year first", "line 1"});
    EXPECT_EQ(payloads(), "a\n");
}

TEST_F(QueueTools, AFileNameStaysTextInAMetricLabel) {
    file = dir / "a\"b\\\n.ss";
    append({"--key", "jobs"}, "a\n");
    EXPECT_THAT(output_of(dump_command("info", {"--prometheus"})), HasSubstr(R"(a\"b\\\\n.ss"} )"));
}

}  // namespace
}  // namespace streamfile::testing
