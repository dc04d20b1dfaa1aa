#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/pattern.hpp"
#include "tools/ctl/arguments.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/time.hpp"

#include <streamfile/operations.hpp>

// The commands that change a subscription.
namespace streamfile::tools {

namespace {

/// Takes the error from seeking to `position`. If the position is a sequence so large that the user
/// probably meant seconds since 1970, it adds a hint on how to write a time.
Error with_hint_at_time(Error error, Position position) {
    constexpr std::uint64_t least_likely_seconds = 1'000'000'000;
    if (error.code == ErrorCode::invalid_argument && position.number() >= least_likely_seconds) {
        error.message += "; a bare number is a sequence, so write seconds since 1970 after an @";
    }
    return error;
}

std::string mention_cancelled(std::uint64_t retries) {
    if (retries == 0) return {};
    return fmt::format(", and cancelled {} waiting {}", retries,
                       retries == 1 ? "retry" : "retries");
}

Result<ExitStatus> pause_or_resume(CommandLine& line, Output& output, bool pauses) {
    std::filesystem::path file;
    std::string name;
    declare_subscription(line, file, name);
    if (const auto status = line.parse()) return *status;

    Store store = SF_TRY(open_existing(file));
    if (SF_TRY(pauses ? pause(store, name) : resume(store, name))) {
        output.write(fmt::format("{} {}\n", pauses ? "paused" : "resumed", name));
    } else {
        output.write(fmt::format("{} was {}\n", name, pauses ? "paused already" : "not paused"));
    }
    SF_TRY(store.close());
    return ExitStatus::fine;
}

}  // namespace

Result<ExitStatus> run_pause(CommandLine& line, Output& output) {
    return pause_or_resume(line, output, true);
}

Result<ExitStatus> run_resume(CommandLine& line, Output& output) {
    return pause_or_resume(line, output, false);
}

Result<ExitStatus> run_seek(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string name;
    Position position = Position::beginning();
    declare_subscription(line, file, name);
    line.value({"--to", "PLACE",
                "What it reads next: beginning, end, a sequence, or\n"
                "a time such as 2026-01-02T03:04:05Z or 15m (ago)"},
               position, parse_position, CommandLine::Occurs::once);
    if (const auto status = line.parse()) return *status;

    Store store = SF_TRY(open_existing(file));
    const Moved moved = SF_TRY(seek(store, name, position).map_error([&](Error error) {
        return with_hint_at_time(std::move(error), position);
    }));
    const std::string where = detail::is_pattern(moved.key)
                                  ? "in " + counted(moved.keys, "key")
                                  : fmt::format("from sequence {} to {}", moved.from, moved.to);
    output.write(fmt::format("moved {} {} of {}{}\n", name, where, moved.key,
                             mention_cancelled(moved.cancelled_retries)));
    if (position.timestamp() > std::chrono::system_clock::now()) {
        output.flush();
        note(
            fmt::format("{} is still to come: the subscription passes over all records until one "
                        "has that time",
                        format_second(position.timestamp())));
    }
    SF_TRY(store.close());
    return ExitStatus::fine;
}

Result<ExitStatus> run_unsubscribe(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string name;
    declare_subscription(line, file, name);
    if (const auto status = line.parse()) return *status;

    Store store = SF_TRY(open_existing(file));
    const Unsubscribed gone = SF_TRY(unsubscribe(store, name));
    output.write(fmt::format("removed {}, which was {} behind on {}{}\n", name,
                             counted(gone.lag, "record"), gone.key,
                             mention_cancelled(gone.cancelled_retries)));
    SF_TRY(store.close());
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
