#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/child_processes.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/ctl/interruption.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/signal_name.hpp"

#include <streamfile/app.hpp>
#include <streamfile/inspect.hpp>

#include <sysexits.h>
#include <algorithm>
#include <atomic>
#include <limits>

namespace streamfile::tools {
namespace {

using detail::fail;

struct ConsumeSettings {
    std::filesystem::path file;
    std::vector<std::string> command;
    std::string key;
    std::optional<std::string> name;
    std::optional<std::uint32_t> max_attempts;
    std::optional<std::string> dead_letter_key;
    std::chrono::nanoseconds retry_delay = std::chrono::seconds{1};
    std::uint32_t workers = 1;
    bool until_idle = false;
};

auto count_up_to(std::uint32_t greatest) {
    return [greatest](std::string_view text) -> Result<std::uint32_t> {
        const std::uint64_t count = parse_count(text).value_or(0);
        if (count >= 1 && count <= greatest) return static_cast<std::uint32_t>(count);
        return fail(ErrorCode::invalid_argument, "{} is not a number from 1 to {}",
                    detail::quoted(text), greatest);
    };
}

void declare(CommandLine& line, ConsumeSettings& settings) {
    line.path("FILE", "The stream file, which must exist", settings.file);
    line.rest("COMMAND",
              "After --, a program and its arguments, run without a shell.\n"
              "It gets the payload on standard input, and SS_KEY,\n"
              "SS_SEQUENCE, SS_ID and SS_ATTEMPT. Exit 0 is done,\n"
              "65 drops the message, and anything else retries it",
              settings.command);
    line.value({"--key", "K", "The key to read"}, settings.key, parse_key,
               CommandLine::Occurs::once);
    line.value({"--name", "N", "The subscription, which keeps the position (default: ssctl.K)"},
               settings.name, parse_name);
    line.value({"--max-attempts", "N", "Give a message up after so many runs (default: never)"},
               settings.max_attempts, count_up_to(std::numeric_limits<std::uint32_t>::max()));
    line.value({"--dead-letter", "K", "The key for what is given up; needs --max-attempts"},
               settings.dead_letter_key, parse_key);
    line.value({"--retry-after", "D", "The wait before a retry, such as 250ms (default: 1s)"},
               settings.retry_delay, parse_duration);
    line.value({"--workers", "N", "How many commands run at once (default: 1)"}, settings.workers,
               count_up_to(limits::workers));
    line.flag("--until-idle", "Stop once caught up, with no retry waiting", settings.until_idle);
}

std::string describe(const ChildProcesses::Ending& ending) {
    if (ending.exit_status) return fmt::format("exited with status {}", *ending.exit_status);
    return fmt::format("was killed by {}", signal_name(ending.signal.value_or(0)));
}

void log(const LogEvent& event) {
    // Skip log lines of level `error`. The error that they report ends the app and is printed as
    // the command's result, so it would appear twice.
    if (event.level != LogLevel::error) note(event.message);
}

/// Runs a subscription whose handler runs the user's command. Several workers may be in `handle` at
/// once: they only read the fields, except for the atomic `failed_`.
class Consumer {
public:
    Consumer(const ConsumeSettings& settings, Store store, ChildProcesses& children,
             const Interruption& interruption)
        : settings_(settings),
          store_(std::move(store)),
          children_(children),
          interruption_(interruption) {}

    Result<ExitStatus> run() {
        // The exit status must say whether there was damage. A subscription that skips damage
        // cannot tell, because it counts damaged records together with those that retention has
        // freed. So run with `OnDamage::stop` first, and with `OnDamage::skip` only if that run
        // meets damage.
        Result<void> ended = run_app(OnDamage::stop);
        const bool met_damage = !ended && ended.error().code == ErrorCode::damaged;
        if (met_damage) {
            note(fmt::format("{} has damage: 'ssdump verify' shows all of it",
                             settings_.file.string()));
            ended = run_app(OnDamage::skip);
        }
        SF_TRY(std::move(ended));
        if (failed_ || interruption_.has_failed()) return ExitStatus::failed;
        return met_damage ? ExitStatus::damage : ExitStatus::fine;
    }

private:
    enum class OnDamage : std::uint8_t { stop, skip };

    Result<void> run_app(OnDamage on_damage) {
        // The shutdown timeout is in effect infinite. None is needed, because `Interruption` kills
        // the user's commands if they still run too long after a stop signal.
        App app{"ssctl", {.shutdown_timeout = std::chrono::years{100}, .log = log}};
        const Until until = settings_.until_idle ? Until::idle : Until::end_of_stream;
        Subscription& subscription =
            app.broker(FileBroker{store_, {.until = until}})
                .subscribe(settings_.key,
                           [&](const Record&, Context& context) { return handle(context, app); })
                .workers(settings_.workers);
        if (settings_.name) subscription.name(*settings_.name);
        if (settings_.max_attempts) subscription.max_attempts(*settings_.max_attempts);
        if (settings_.dead_letter_key) subscription.dead_letter(*settings_.dead_letter_key);
        if (on_damage == OnDamage::skip) subscription.skip_damage();

        SF_TRY(app.start());
        const std::stop_callback stop{interruption_.token(), [&] { app.request_stop(); }};
        return app.wait();
    }

    Outcome handle(Context& context, App& app) {
        const Result<std::optional<Outcome>> answer = ask_command(context);
        if (answer && *answer) return **answer;
        if (!answer && !failed_.exchange(true)) note(answer.error().message);
        app.request_stop();
        // Abandon the delivery: a token that is dropped during shutdown leaves its message
        // unsettled, and the delivery does not count as an attempt.
        const Token dropped = context.defer();
        return deferred();
    }

    /// Runs the command for a message, and returns the outcome. Returns nothing if the process is
    /// stopping and the command gave no outcome.
    Result<std::optional<Outcome>> ask_command(const Context& context) {
        if (failed_ || SF_TRY(interruption_.has_happened())) return std::nullopt;
        const Record& record = context.record();
        const ChildProcesses::Ending ending = SF_TRY(children_.run(
            record.payload,
            {fmt::format("SS_KEY={}", record.key), fmt::format("SS_SEQUENCE={}", record.sequence),
             fmt::format("SS_ID={}", context.id().to_string()),
             fmt::format("SS_ATTEMPT={}", context.attempt())}));
        if (ending.exit_status == EX_OK) return ack();
        if (ending.exit_status == EX_DATAERR) return drop();
        if (SF_TRY(interruption_.has_happened())) return std::nullopt;
        note(fmt::format("record {} of {}, attempt {}: the command {}", record.sequence, record.key,
                         context.attempt(), describe(ending)));
        return retry_after(settings_.retry_delay);
    }

    const ConsumeSettings& settings_;
    Store store_;
    ChildProcesses& children_;
    const Interruption& interruption_;
    /// Set if the user's command could not be run. The app then stops, and the delivery does not
    /// count as an attempt, since the message is not at fault.
    std::atomic<bool> failed_{false};
};

}  // namespace

Result<ExitStatus> run_consume(CommandLine& line, Output& /*output*/) {
    ConsumeSettings settings;
    declare(line, settings);
    if (const auto status = line.parse()) return *status;
    if (settings.command.empty()) return line.refuse("a command is required, after --");
    if (settings.dead_letter_key && !settings.max_attempts) {
        return line.refuse("--dead-letter needs --max-attempts, or no message is ever given up");
    }
    if (settings.dead_letter_key == settings.key) {
        return line.refuse("--dead-letter must differ from --key, or dead letters are read again");
    }

    ChildProcesses children{settings.command};
    SF_TRY(children.prepare());
    Interruption interruption{children};
    SF_TRY(interruption.watch());
    Store store = SF_TRY(open_existing(settings.file));
    SF_TRY(mention_if_absent(store, settings.key));
    const ExitStatus status = SF_TRY(Consumer{settings, store, children, interruption}.run());
    SF_TRY(store.close());
    return status;
}

}  // namespace streamfile::tools
