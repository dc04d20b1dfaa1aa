#include "engine/io/descriptor.hpp"
#include "tests/support/tool_fixture.hpp"

#include <streamfile/limits.hpp>
#include <streamfile/subscriptions.hpp>

#include <fcntl.h>
#include <unistd.h>
#include <csignal>
#include <cstdlib>

namespace streamfile::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;

Command shell(const std::string& script) {
    return {"sh", "-c", script};
}

/// Returns a shell command that prints `PAYLOAD ATTEMPT` and then runs `script`, in which
/// `$payload` is set.
Command report(const std::string& script = "") {
    return shell(R"(payload=$(cat); echo "$payload $SS_ATTEMPT"; )" + script);
}

class SsctlConsume : public ToolTest {
protected:
    /// `ssctl consume FILE --key k flags... -- command...`
    [[nodiscard]] Command following(const Words& flags, const Command& command) const {
        const Command start{built("tools/ssctl"), "consume", file, "--key", "k"};
        return joined(joined(start, flags), joined({"--"}, command));
    }

    [[nodiscard]] Command until_idle(const Words& flags, const Command& command) const {
        return following(joined({"--until-idle"}, flags), command);
    }

    /// Runs `ssctl consume` until it is idle, and returns what it prints. Expects it to succeed
    /// with nothing on standard error.
    [[nodiscard]] std::string consumed(const Command& command = report(),
                                       const Words& flags = {}) const {
        const Finished finished = run(until_idle(flags, command));
        expect_ended(finished, 0);
        EXPECT_EQ(finished.err, "");
        return finished.out;
    }

    [[nodiscard]] std::vector<SubscriptionInfo> stored_subscriptions() const {
        return subscriptions(Store::open(file, {.read_only = true}).value()).value();
    }

    [[nodiscard]] std::string program(const std::string& name, std::string_view text) const {
        write_file(dir / name, text);
        std::filesystem::permissions(dir / name, std::filesystem::perms::owner_all);
        return dir / name;
    }

    /// Runs `ssctl consume` on a terminal, and presses Ctrl-C once `command` has printed `one 1`.
    /// Expects ssctl to exit with status 0 and nothing on standard error.
    void press_ctrl_c_during(const Command& command) const {
        const detail::Descriptor keyboard{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
        ASSERT_TRUE(keyboard && ::unlockpt(keyboard.get()) == 0);
        const char* const terminal = ::ptsname(keyboard.get());
        ASSERT_NE(terminal, nullptr);
        Child ssctl{in_shell(R"(exec setsid --ctty "$@" <)" + std::string{terminal},
                             following(one_attempt, command))};
        ASSERT_EQ(ssctl.read_line(), "one 1");
        ASSERT_EQ(::write(keyboard.get(), "\x03", 1), 1);
        const Finished finished = ssctl.wait();
        expect_ended(finished, 0);
        EXPECT_EQ(finished.err, "");
    }

    /// With these flags, a message that has used up even one attempt is never delivered again.
    const Words one_attempt{"--max-attempts", "1", "--dead-letter", "dead"};
};

TEST_F(SsctlConsume, RunsTheCommandOnceForEachMessageOfTheKeyAndResumes) {
    store({{"k", "one"}, {"other", "not ours"}, {"k", "two"}});
    EXPECT_EQ(consumed(), "one 1\ntwo 1\n");
    EXPECT_EQ(consumed(), "");
    store({{"k", "three"}});
    EXPECT_EQ(consumed(), "three 1\n");
}

TEST_F(SsctlConsume, KeepsAPositionForEachName) {
    store({{"k", "one"}});
    EXPECT_EQ(consumed(), "one 1\n");
    EXPECT_EQ(consumed(report(), {"--name", "audit"}), "one 1\n");
    EXPECT_THAT(stored_subscriptions(), ElementsAre(Field(&SubscriptionInfo::name, "audit"),
                                                    Field(&SubscriptionInfo::name, "ssctl.k")));
}

TEST_F(SsctlConsume, RefusesANameThatBelongsToAnotherKey) {
    store({{"k", "one"}, {"other", "two"}});
    EXPECT_EQ(consumed(), "one 1\n");
    expect_ended(run({built("tools/ssctl"), "consume", file, "--key", "other", "--name", "ssctl.k",
                      "--", "true"}),
                 1, {"choose another name"});
}

TEST_F(SsctlConsume, HandsOverAnyBytesExactly) {
    const std::string bytes{"\0\xff\r\n\x1b", 5};
    store({{"k", bytes}, {"k", ""}});
    EXPECT_EQ(consumed(shell("cat; printf '|'")), bytes + "||");
}

TEST_F(SsctlConsume, PassesArgumentsUntouched) {
    store({{"k", "one"}});
    EXPECT_EQ(consumed({"printf", "<%s>", "--help", "--", "", "[a,b]", "$HOME *", "--key"}),
              "<--help><--><><[a,b]><$HOME *><--key>");
}

TEST_F(SsctlConsume, SetsItsVariablesOverInheritedOnes) {
    store({{"k", "one"}});
    const Finished finished =
        run(joined({"env", "-i", "SS_KEY=stale", "SS_KEYS=kept"}, until_idle({}, {"env"})));
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out, MatchesRegex("SS_KEYS=kept\nSS_KEY=k\nSS_SEQUENCE=1\n"
                                           "SS_ID=[0-9a-f-]+/k/1\nSS_ATTEMPT=1\n"));
}

TEST_F(SsctlConsume, RetriesAFailureUnderOneIdAndThenDeadLettersIt) {
    store({{"k", "bad"}});
    const Finished finished =
        run(until_idle({"--max-attempts", "3", "--dead-letter", "dead", "--retry-after", "1ms"},
                       shell(R"(echo "${SS_ID#*/} $SS_SEQUENCE $SS_ATTEMPT"; exit 7)")));
    expect_ended(finished, 0, {"attempt 1: the command exited with status 7", "goes to dead"});
    EXPECT_EQ(finished.out, "k/1 1 1\nk/1 2 2\nk/1 3 3\n");
    EXPECT_EQ(payloads({"--key", "dead"}), "bad\n");
}

TEST_F(SsctlConsume, SaysWhenItGivesUpWithNoDeadLetterKey) {
    store({{"k", "bad"}});
    expect_ended(run(until_idle({"--max-attempts", "1"}, {"false"})), 0, {"is given up"});
    EXPECT_EQ(consumed(), "");
}

TEST_F(SsctlConsume, DropsOnStatus65) {
    store({{"k", "junk"}});
    EXPECT_EQ(consumed(report("exit 65"), one_attempt), "junk 1\n");
    EXPECT_EQ(payloads(), "junk\n");
    EXPECT_EQ(consumed(), "");
}

TEST_F(SsctlConsume, RetriesACommandThatASignalKilled) {
    store({{"k", "one"}});
    const Finished finished =
        run(until_idle({"--retry-after", "1ms"}, report("[ $SS_ATTEMPT = 2 ] || kill -INT $$")));
    expect_ended(finished, 0, {"killed by SIGINT"});
    EXPECT_EQ(finished.out, "one 1\none 2\n");
}

TEST_F(SsctlConsume, AWaitingRetryHoldsUpNeitherLaterMessagesNorAStop) {
    store({{"k", "bad"}, {"k", "good"}});
    Child ssctl{until_idle({"--retry-after", "7d"}, report("[ $payload = good ]"))};
    EXPECT_EQ(ssctl.read_line(), "bad 1");
    EXPECT_EQ(ssctl.read_line(), "good 1");
    ssctl.signal(SIGTERM);
    expect_ended(ssctl.wait(), 0);
    EXPECT_THAT(stored_subscriptions(), ElementsAre(Field(&SubscriptionInfo::waiting_retries, 1)));
}

TEST_F(SsctlConsume, TheLargestPayloadMayBeReadWhollyPartlyOrNotAtAll) {
    store({{"k", std::string(limits::payload_bytes, 'x')}});
    EXPECT_EQ(consumed(shell("cat | wc -c"), {"--name", "whole"}), "67108864\n");
    EXPECT_EQ(consumed({"head", "-c", "3"}, {"--name", "part"}), "xxx");
    EXPECT_EQ(consumed({"echo", "unread"}, {"--name", "none"}), "unread\n");
}

TEST_F(SsctlConsume, WorkersRunAtTheSameTime) {
    store({{"k", "one"}, {"k", "two"}});
    const std::string fifo = dir / "fifo";
    expect_ended(run({"mkfifo", fifo}), 0);
    const Command meet =
        shell(R"(if [ $SS_SEQUENCE = 1 ]; then cat "$0"; else echo met >"$0"; fi)");
    EXPECT_EQ(consumed(joined(meet, {fifo}), {"--workers", "2"}), "met\n");
}

TEST_F(SsctlConsume, FollowsAKeyThatIsNotThereYetUntilTheEndOfTheStream) {
    store({{"other", "not ours"}});
    Child ssctl{in_shell(R"(exec "$@" 2>&1)", following({}, report()))};
    EXPECT_THAT(ssctl.read_line().value_or(""), HasSubstr("no key k yet"));
    store({{"k", "one"}});
    EXPECT_EQ(ssctl.read_line(), "one 1");
    ASSERT_TRUE(Store::open(file).value().mark_end_of_stream());
    expect_ended(ssctl.wait(), 0);
}

TEST_F(SsctlConsume, TheCommandInheritsNoOtherDescriptor) {
    store({{"k", "one"}});
    const Finished finished =
        run(in_shell(R"(exec "$@" 7</dev/null)", until_idle({}, shell("ls /proc/$$/fd; true"))));
    expect_ended(finished, 0);
    EXPECT_EQ(finished.out, "0\n1\n2\n");
}

TEST_F(SsctlConsume, TheCommandInheritsNoBlockedOrIgnoredSignal) {
    store({{"k", "one"}});
    const Finished finished =
        run(joined({"env", "--ignore-signal=CHLD,INT,QUIT", "--block-signal=USR1"},
                   until_idle({}, {"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"})));
    expect_ended(finished, 0);
    // The pattern lets signals 32 and 33 stay ignored, because the C library reserves them.
    EXPECT_THAT(finished.out, MatchesRegex("SigBlk:\t0+\nSigIgn:\t0+[01][08]0{7}\n"));
}

TEST_F(SsctlConsume, WorksWithItsStandardInputClosed) {
    store({{"k", "one"}});
    const Finished finished = run(in_shell(R"(exec "$@" <&-)", until_idle({}, report())));
    expect_ended(finished, 0);
    EXPECT_EQ(finished.out, "one 1\n");
}

TEST_F(SsctlConsume, StillStopsOnASignalWithAllStandardDescriptorsClosed) {
    store({{"k", "one"}});
    const Command fail_then_stop =
        shell("[ $SS_ATTEMPT = 2 ] || exit 1; kill $PPID; exec sleep 600");
    expect_ended(run(in_shell(R"(exec "$@" <&- >&- 2>&-)",
                              following({"--retry-after", "1ms"}, fail_then_stop))),
                 0);
    EXPECT_EQ(consumed(), "one 2\n");
}

TEST_F(SsctlConsume, RefusesAProgramThatCannotRunBeforeItTouchesTheFile) {
    store({{"k", "one"}});
    write_file(dir / "plain", "#!/bin/sh\n");
    const std::string before = read_file(file);
    const std::vector<std::pair<std::string, std::string>> cases{
        {"no-such-program", "PATH has no"}, {"", "PATH has no"},
        {"echo hi", "use sh -c"},           {"\x1b[2J\n", R"('\x1b[2J\n')"},
        {dir / "missing", "No such file"},  {dir / "plain", "Permission denied"},
        {dir.path(), "Is a directory"}};
    for (const auto& [name, cause] : cases) {
        expect_ended(run(following(one_attempt, {name})), 1, {"cannot run", cause});
    }
    EXPECT_TRUE(read_file(file) == before);
}

TEST_F(SsctlConsume, AProgramThatFailsToStartCostsNoAttempt) {
    store({{"k", "one"}, {"k", "two"}, {"k", "three"}});
    for (const char* text : {"echo no first line\n", "#!/no/such/interpreter\n"}) {
        for (const char* workers : {"1", "3"}) {
            const Words flags = joined(one_attempt, {"--workers", workers});
            expect_ended(run(following(flags, {program("script", text)})), 1, {"cannot run", "#!"});
        }
    }
    EXPECT_EQ(consumed(), "one 1\ntwo 1\nthree 1\n");
}

TEST_F(SsctlConsume, AProgramThatDisappearsCostsNoAttempt) {
    store({{"k", "one"}, {"k", "two"}});
    expect_ended(run(following(one_attempt, {program("once", "#!/bin/sh\nrm \"$0\"\n")})), 1,
                 {"No such file"});
    EXPECT_EQ(consumed(), "two 1\n");
}

TEST_F(SsctlConsume, AStopSignalReachesTheCommandAndCostsNoAttempt) {
    store({{"k", "one"}, {"k", "two"}});
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
        Child ssctl{following(one_attempt, report("exec sleep 600"))};
        EXPECT_EQ(ssctl.read_line(), "one 1");
        ssctl.signal(number);
        const Finished finished = ssctl.wait();
        expect_ended(finished, 0);
        EXPECT_EQ(finished.out + finished.err, "");
    }
    EXPECT_EQ(consumed(), "one 1\ntwo 1\n");
}

TEST_F(SsctlConsume, AStopSignalReachesEveryWorkersCommand) {
    store({{"k", "same"}, {"k", "same"}, {"k", "queued"}});
    Child ssctl{following(joined(one_attempt, {"--workers", "2"}), report("exec sleep 600"))};
    EXPECT_EQ(ssctl.read_line(), "same 1");
    EXPECT_EQ(ssctl.read_line(), "same 1");
    ssctl.signal(SIGTERM);
    expect_ended(ssctl.wait(), 0);
    EXPECT_EQ(consumed(), "same 1\nsame 1\nqueued 1\n");
}

TEST_F(SsctlConsume, ACommandThatSucceedsDuringAStopIsNotRepeated) {
    store({{"k", "one"}, {"k", "two"}});
    const Command finish = shell("trap 'exit 0' TERM; kill $PPID; while :; do sleep 0.01; done");
    expect_ended(run(following({}, finish)), 0);
    EXPECT_EQ(consumed(), "two 1\n");
}

TEST_F(SsctlConsume, CtrlCInATerminalCostsNoAttempt) {
    store({{"k", "one"}});
    // Repeat, because it varies whether ssctl or its command acts on the signal first.
    for (int round = 0; round < 20; ++round) press_ctrl_c_during(report("exec sleep 600"));
    EXPECT_EQ(consumed(), "one 1\n");
}

TEST_F(SsctlConsume, CtrlCReachesACommandThatHasLeftTheProcessGroup) {
    store({{"k", "one"}});
    press_ctrl_c_during(joined({"setsid"}, report("exec sleep 600")));
    EXPECT_EQ(consumed(), "one 1\n");
}

TEST_F(SsctlConsume, GoesOnAfterAHangUpUnderNohup) {
    store({{"k", "one"}, {"k", "two"}});
    const Finished finished = run(joined({"nohup"}, until_idle({}, report("kill -HUP $PPID"))));
    expect_ended(finished, 0);
    EXPECT_EQ(finished.out, "one 1\ntwo 1\n");
}

TEST_F(SsctlConsume, AClosedPipeEndsItQuietlyAndCostsNoAttempt) {
    store({{"k", "one"}, {"k", "two"}});
    Child ssctl{following(one_attempt, {"yes"})};
    EXPECT_EQ(ssctl.read_line(), "y");
    ssctl.close_output();
    const Finished finished = ssctl.wait();
    expect_ended(finished, 0);
    EXPECT_EQ(finished.err, "");
    EXPECT_EQ(consumed(), "one 1\ntwo 1\n");
}

TEST_F(SsctlConsume, ResumesAfterAKillWhileTheOrphanStillHasItsWholePayload) {
    store({{"k", "done"}});
    EXPECT_EQ(consumed(), "done 1\n");
    store({{"k", std::string(1'000'000, 'x')}, {"k", "next"}});
    const Finished killed = run(following(one_attempt, shell("kill -KILL $PPID; cat | wc -c")));
    EXPECT_EQ(killed.status, 128 + SIGKILL);
    EXPECT_EQ(killed.out, "1000000\n");
    EXPECT_EQ(consumed(shell("echo $SS_SEQUENCE $SS_ATTEMPT"), one_attempt), "2 1\n3 1\n");
}

TEST_F(SsctlConsume, AStandbyTakesOverThoughTheCommandOfAKilledOwnerLivesOn) {
    store({{"k", "one"}});
    Child owner{following({}, shell("echo $$; exec sleep 600"))};
    const pid_t orphan = std::stoi(owner.read_line().value());
    Child standby{in_shell(R"(exec "$@" 2>&1)", until_idle({}, report()))};
    EXPECT_THAT(standby.read_line().value_or(""), HasSubstr("standing by"));
    owner.signal(SIGKILL);
    EXPECT_THAT(standby.wait(),
                AllOf(Field(&Finished::status, 0), Field(&Finished::out, HasSubstr("one 1\n"))));
    EXPECT_EQ(::kill(orphan, SIGKILL), 0);
}

TEST_F(SsctlConsume, GoesOnPastDamageAndEndsWithStatusThree) {
    store({{"k", "before"}, {"k", "the victim"}, {"k", "after"}});
    damage("the victim");
    const Finished finished = run(until_idle({}, report()));
    expect_ended(finished, 3, {"damage", "going on without"});
    EXPECT_THAT(finished.err, Not(HasSubstr("skip_damage")));
    EXPECT_EQ(finished.out, "before 1\nafter 1\n");
    EXPECT_EQ(consumed(), "");
}

TEST_F(SsctlConsume, CreatesNoFileAndChangesNoForeignOne) {
    expect_ended(run(following({}, {"true"})), 1, {file, "No such file"});
    EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
    const std::string text = numbered_lines("a line of a log ", 2000);
    write_file(file, text);
    expect_ended(run(following({}, {"true"})), 1, {"not a stream file"});
    EXPECT_TRUE(read_file(file) == text);
}

TEST_F(SsctlConsume, ReadsAPatternFromWhereItIsToldWithRetriesInOrder) {
    store({{"k.a", "old"}});
    const auto consume = [&](const Command& command) {
        return run(joined({built("tools/ssctl"), "consume", file, "--key", "k.*", "--start", "end",
                           "--until-idle", "--retry-in-order", "--retry-after", "1ms", "--backoff",
                           "4ms", "--rate", "1000/s", "--"},
                          command));
    };
    EXPECT_EQ(consume(report()).out, "");
    store({{.key = "k.a", .payload = "one", .partition_key = std::string_view{"p\0q", 3}},
           {"k.a", "two"}});
    const Finished finished =
        consume(report(R"(printf '%s;' "$SS_PARTITION_KEY"; [ $SS_ATTEMPT = 2 ])"));
    expect_ended(finished, 0);
    EXPECT_EQ(finished.out, "one 1\np\\0q;one 2\np\\0q;two 1\n;two 2\n;");
    EXPECT_EQ(run({built("tools/ssctl"), "seek", file, "--name", "ssctl.k.*", "--to", "1"}).out,
              "moved ssctl.k.* in 1 key of k.*\n");
    EXPECT_EQ(consume(report()).out, "old 1\none 1\ntwo 1\n");
}

TEST_F(SsctlConsume, ATimeoutEndsTheCommandAndItsChildren) {
    store({{"k", "one"}});
    // The run ends only once nothing holds its standard output open. The child ignores SIGTERM.
    const Finished finished = run(until_idle(joined(one_attempt, {"--timeout", "200ms"}),
                                             shell("trap '' TERM; sleep 600 & sleep 600")));
    expect_ended(finished, 0, {"the command timed out after 200ms"});
    EXPECT_THAT(cat({"--key", "dead", "--format", "ndjson"}), HasSubstr("timed out after 200ms"));
}

TEST_F(SsctlConsume, KeepsTheEndOfStandardErrorOnlyIfAsked) {
    store({{"k", "one"}});
    const Command failing = shell("seq 2000 >&2; echo 'no such customer' >&2; exit 3");
    for (const Words& flags : {Words{"--name", "plain"}, Words{"--keep-stderr"}}) {
        const Finished finished = run(until_idle(joined(one_attempt, flags), failing));
        expect_ended(finished, 0, {"1\n2\n3\n", "2000\nno such customer\n"});
    }
    Reader letters = Store::open(file).value().read("dead").value();
    const auto next_error = [&] {
        return std::string{letters.next().value()->headers.find("x-dead-letter-error").value()};
    };
    EXPECT_EQ(next_error(), "the command exited with status 3");
    const std::string kept = next_error();
    EXPECT_THAT(kept, MatchesRegex("the command exited with status 3: .*2000\nno such customer"));
    EXPECT_LT(kept.size(), 1100);
}

TEST_F(SsctlConsume, AnswersWrongUsageWithStatusTwo) {
    store({{"k", "one"}});
    const std::vector<std::pair<Words, std::string>> cases{
        {{"--dead-letter", "dead"}, "needs --max-attempts"},
        {{"--dead-letter", "k", "--max-attempts", "1"}, "must differ"},
        {{"--dead-letter", "a b", "--max-attempts", "1"}, "not valid"},
        {{"--max-attempts", "0"}, "from 1 to"},
        {{"--max-attempts", "4294967296"}, "from 1 to"},
        {{"--workers", "0"}, "from 1 to 1024"},
        {{"--workers", "1025"}, "from 1 to 1024"},
        {{"--workers", "\x1b[2J"}, R"("\x1b[2J")"},
        {{"--retry-after", "5"}, "not a duration"},
        {{"--name", "a/b"}, "not valid"},
        {{"--name", "a*"}, "not valid"},
        {{"--timeout", "0s"}, "above 0"},
        {{"--rate", "100"}, "not a rate"},
        {{"--rate", "0/1s"}, "not a rate"},
        {{"--rate", "5/parsec"}, "not a duration"},
        {{"--order", "time"}, "--order"},
        {{"--start", "soon"}, "expected beginning"},
        {{"--backoff", "10ms"}, "--retry-after"},
        {{"--retry-in-order", "--workers", "2"}, "needs --order"},
        {{"--key", "second"}, "--key"}};
    for (const auto& [flags, cause] : cases) {
        expect_ended(run(until_idle(flags, {"true"})), 2, {cause, "ssctl consume --help"});
    }
    const Command start{built("tools/ssctl"), "consume", file};
    expect_ended(run(following({}, {})), 2, {"a command is required"});
    expect_ended(run(joined(start, {"--key", "k"})), 2, {"a command is required"});
    expect_ended(run(joined(start, {"--key", "k", "wc", "-c"})), 2, {R"(put -- before "wc")"});
    expect_ended(run(joined(start, {"--", "true"})), 2, {"--key is required"});
    EXPECT_THAT(stored_subscriptions(), IsEmpty());
}

TEST_F(SsctlConsume, HasHelpWithAnExample) {
    const Finished finished = run({built("tools/ssctl"), "consume", "--help"});
    expect_ended(finished, 0);
    EXPECT_THAT(finished.out,
                AllOf(HasSubstr("SS_ATTEMPT"), HasSubstr("Example:\n  ssctl consume")));
}

}  // namespace
}  // namespace streamfile::testing
