#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/pattern.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/subscription/spec.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/arguments.hpp"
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

struct Rate {
    std::uint64_t count = 0;
    std::chrono::nanoseconds period{0};
};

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
    Position start = Position::beginning();
    Ordering ordering = Ordering::none;
    bool retries_in_order = false;
    bool is_shared = false;
    std::optional<std::chrono::nanoseconds> longest_retry_delay;
    std::optional<Rate> rate;
    Supervision supervision;
};

auto count_up_to(std::uint32_t greatest) {
    return [greatest](std::string_view text) -> Result<std::uint32_t> {
        const std::uint64_t count = parse_count(text).value_or(0);
        if (count >= 1 && count <= greatest) return static_cast<std::uint32_t>(count);
        return fail(ErrorCode::invalid_argument, "{} is not a number from 1 to {}",
                    detail::quoted(text), greatest);
    };
}

Result<std::chrono::nanoseconds> parse_positive_duration(std::string_view text) {
    const std::chrono::nanoseconds duration = SF_TRY(parse_duration(text));
    if (duration.count() > 0) return duration;
    return fail(ErrorCode::invalid_argument, "the time must be above 0");
}

/// Parses a rate such as `100/1s`, `5/15m` or `100/s`.
Result<Rate> parse_rate(std::string_view text) {
    const std::size_t slash = std::min(text.find('/'), text.size());
    const std::uint64_t count = parse_count(text.substr(0, slash)).value_or(0);
    std::string period{text.substr(std::min(slash + 1, text.size()))};
    if (count == 0 || period.empty()) {
        return fail(ErrorCode::invalid_argument,
                    "{} is not a rate: give a count above 0 and a time, such as 100/1s",
                    detail::quoted(text));
    }
    if (period.find_first_of("0123456789") == period.npos) period.insert(0, "1");
    return Rate{count, SF_TRY(parse_positive_duration(period))};
}

void declare(CommandLine& line, ConsumeSettings& settings) {
    line.path("FILE", "The stream file, which must exist", settings.file);
    line.rest("COMMAND",
              "After --, a program and its arguments, run without a shell.\n"
              "It gets the payload on standard input, and SS_KEY,\n"
              "SS_SEQUENCE, SS_PARTITION_KEY, SS_ID and SS_ATTEMPT.\n"
              "Exit 0 is done, 65 drops the message, and anything\n"
              "else retries it",
              settings.command);
    line.value({"--key", "K", "The key to read, where * stands for any characters"}, settings.key,
               parse_pattern, CommandLine::Occurs::once);
    line.value({"--name", "N", "The subscription, which keeps the position (default: ssctl.K)"},
               settings.name, parse_name);
    line.value({"--start", "PLACE",
                "Where the first run starts: beginning (the default),\n"
                "end, a sequence, or a time such as 15m (ago)"},
               settings.start, parse_position);
    line.value({"--timeout", "D", "End a command and its children after so long, and retry"},
               settings.supervision.timeout, parse_positive_duration);
    line.value({"--max-attempts", "N", "Give a message up after so many runs (default: never)"},
               settings.max_attempts, count_up_to(std::numeric_limits<std::uint32_t>::max()));
    line.value({"--dead-letter", "K", "The key for what is given up; needs --max-attempts"},
               settings.dead_letter_key, parse_key);
    line.value({"--retry-after", "D", "The wait before a retry, such as 250ms (default: 1s)"},
               settings.retry_delay, parse_duration);
    line.value({"--backoff", "CEILING", "Double that wait with each attempt, up to this"},
               settings.longest_retry_delay, parse_positive_duration);
    line.flag("--retry-in-order", "Make later messages of the key or partition wait for a retry",
              settings.retries_in_order);
    line.flag("--keep-stderr", "Store the end of a failed command's standard error",
              settings.supervision.keeps_errors);
    line.value({"--workers", "N", "How many commands run at once (default: 1)"}, settings.workers,
               count_up_to(limits::workers));
    line.choice("--order", "What --workers and --shared keep in order (default: nothing)",
                settings.ordering,
                {{"key", Ordering::per_key}, {"partition", Ordering::per_partition}});
    line.value({"--rate", "N/D", "Start at most N commands in any D, such as 100/1s"},
               settings.rate, parse_rate);
    line.flag("--shared", "Divide the messages with other processes of this --name",
              settings.is_shared);
    line.flag("--until-idle", "Stop once caught up, with no retry waiting", settings.until_idle);
}

/// Returns what is wrong with the options taken together, if anything.
std::optional<std::string_view> find_conflict(const ConsumeSettings& settings) {
    if (settings.command.empty()) return "a command is required, after --";
    if (settings.dead_letter_key && !settings.max_attempts) {
        return "--dead-letter needs --max-attempts, or no message is ever given up";
    }
    if (settings.dead_letter_key == settings.key) {
        return "--dead-letter must differ from --key, or dead letters are read again";
    }
    if (settings.name && detail::is_pattern(*settings.name) && !detail::is_pattern(settings.key)) {
        return "a --name with a * is not valid unless --key has one too";
    }
    if (settings.retries_in_order && settings.workers > 1 && settings.ordering == Ordering::none) {
        return "--retry-in-order needs --order, or just one worker";
    }
    if (settings.longest_retry_delay && (settings.retry_delay.count() == 0 ||
                                         *settings.longest_retry_delay < settings.retry_delay)) {
        return "--backoff doubles --retry-after, which must be above 0 and no more than it";
    }
    return std::nullopt;
}

std::string describe(const ChildProcesses::Ending& ending, const Supervision& supervision) {
    std::string text = "the command ";
    if (ending.observed.has_timed_out && supervision.timeout) {
        text += "timed out after " +
                format_duration(std::chrono::ceil<std::chrono::milliseconds>(*supervision.timeout));
    } else if (ending.exit_status) {
        text += fmt::format("exited with status {}", *ending.exit_status);
    } else {
        text += fmt::format("was killed by {}", signal_name(ending.signal.value_or(0)));
    }
    return ending.observed.errors.empty() ? text : text + ": " + ending.observed.errors;
}

/// A variable of the environment ends at a zero byte, so each becomes the two characters `\0`.
std::string without_zero_bytes(std::string_view bytes) {
    std::string text;
    for (const char byte : bytes) byte == '\0' ? text += "\\0" : text += byte;
    return text;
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
        App app{"ssctl", {.shutdown_timeout = detail::longest_duration, .log = log}};
        const Until until = settings_.until_idle ? Until::idle : Until::end_of_stream;
        Subscription& subscription =
            app.broker(FileBroker{store_, {.until = until}})
                .subscribe(settings_.key,
                           [&](const Record&, Context& context) { return handle(context, app); })
                .start_at(settings_.start)
                .workers(settings_.workers, settings_.ordering);
        if (settings_.retries_in_order) subscription.retry_in_order();
        if (settings_.is_shared) subscription.shared();
        // This process ends its commands itself, so the subscription has no `timeout`.
        detail::RuntimeAccess::spec(subscription).settings.stall_timeout =
            settings_.supervision.timeout;
        if (settings_.rate) subscription.rate_limit(settings_.rate->count, settings_.rate->period);
        if (const auto ceiling = settings_.longest_retry_delay) {
            subscription.backoff(
                {.initial = settings_.retry_delay, .ceiling = *ceiling, .jitter = 0});
        }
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
             "SS_PARTITION_KEY=" + without_zero_bytes(record.partition_key),
             fmt::format("SS_ID={}", context.id().to_string()),
             fmt::format("SS_ATTEMPT={}", context.attempt())}));
        if (ending.exit_status == EX_OK && !ending.observed.has_timed_out) return ack();
        if (ending.exit_status == EX_DATAERR && !ending.observed.has_timed_out) return drop();
        if (SF_TRY(interruption_.has_happened())) return std::nullopt;
        const Outcome again =
            settings_.longest_retry_delay ? retry() : retry_after(settings_.retry_delay);
        return again.because(describe(ending, settings_.supervision));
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
    if (const auto conflict = find_conflict(settings)) return line.refuse(*conflict);

    ChildProcesses children{settings.command, settings.supervision};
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
