#include "format/errors/try.hpp"
#include "runtime/stdio_broker/line_splitter.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/ctl/commit_pipeline.hpp"
#include "tools/ctl/grace.hpp"
#include "tools/lines/record_parser.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/store.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <tuple>

namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;
using detail::fail;
using detail::Line;
using detail::LineSplitter;

struct AppendSettings {
    std::filesystem::path file;
    std::string key;
    Headers headers;
    std::optional<std::string> partition_key;
    std::optional<std::chrono::nanoseconds> delay;
    InputFormat format = InputFormat::text;
    StoreOptions options{.log = note_event};
    bool ack = false;
};

Result<std::chrono::nanoseconds> parse_delay(std::string_view text) {
    const std::chrono::nanoseconds delay = SF_TRY(parse_duration(text));
    if (delay <= detail::longest_duration) return delay;
    return fail(ErrorCode::invalid_argument, "a delay can be at most 100 years");
}

void declare(CommandLine& line, AppendSettings& settings) {
    line.path("FILE", "The stream file, created if it is not there", settings.file);
    line.value({"--key", "K", "The key; with ndjson, pipe or kcat, for lines that name none"},
               settings.key, parse_key);
    line.option({"--header", "NAME=VALUE", "A header for every record; may be repeated"},
                CommandLine::Occurs::any_number,
                [&](std::string_view text) { return add_header(settings.headers, text); });
    line.value({"--partition-key", "P", "The partition key, for lines that have none"},
               settings.partition_key, parse_partition_key);
    line.value({"--delay", "D", "Subscriptions get each message this much later, such as 15m"},
               settings.delay, parse_delay);
    line.choice("--input", "How lines are read (default: text)", settings.format,
                input_format_names());
    line.choice("--durability", "When a record is acknowledged (default: durable)",
                settings.options.durability,
                {{"durable", Durability::durable}, {"written", Durability::written}});
    line.choice("--compress", "How blocks are compressed (default: none)",
                settings.options.compression,
                {{"none", Compression::none}, {"zstd", Compression::zstd}});
    line.value({"--wait", "D", "At a limit on size, wait this long for room, such as 30s"},
               settings.options.wait_for_space, [](std::string_view text) {
                   return parse_duration(text).map([](std::chrono::nanoseconds wait) {
                       return std::chrono::ceil<std::chrono::milliseconds>(wait);
                   });
               });
    line.flag("--ack", "Print KEY SEQUENCE for each acknowledged record", settings.ack);
}

/// Fails if standard input is `file` itself, since appending a file to itself would fill the disk.
Result<void> check_input_is_not(const std::filesystem::path& file) {
    struct stat input{};
    struct stat target{};
    if (::fstat(STDIN_FILENO, &input) < 0) return errno_failure(errno, "read standard input");
    // If `stat` fails, leave it to `Store::open` to report why.
    if (::stat(file.c_str(), &target) == 0 && S_ISREG(input.st_mode) &&
        input.st_dev == target.st_dev && input.st_ino == target.st_ino) {
        return fail(ErrorCode::invalid_argument, "standard input is {} itself", file.string());
    }
    return {};
}

/// Commits what has gathered if the input pauses, which means that nothing arrives within
/// `pipeline.input_timeout()`. While the pause lasts, it waits for the outstanding commits one by
/// one, so that their acks and errors are not held back until more input comes.
Result<void> commit_if_paused(const LineSplitter& input, CommitPipeline& pipeline) {
    if (SF_TRY(input.readable(pipeline.input_timeout()))) return {};
    pipeline.submit();
    while (pipeline.wait_for_oldest() && !SF_TRY(input.readable(0ms))) continue;
    return {};
}

Result<void> add_line(const Line& line, const AppendSettings& settings, RecordParser& parser,
                      CommitPipeline& pipeline) {
    if (!line.terminated && has_stop_signal()) return tl::unexpected(detail::cut_by_stop());
    if (std::optional<NewRecord> record = SF_TRY(parser.parse(line))) {
        if (settings.delay && !record->deliver_at) {
            record->deliver_at = std::chrono::system_clock::now() + *settings.delay;
        }
        if (settings.partition_key && record->partition_key.empty()) {
            record->partition_key = *settings.partition_key;
        }
        SF_TRY(check_record(*record));
        pipeline.add(*record, line.number);
    }
    return {};
}

tl::unexpected<Error> at_line(std::uint64_t number, const Error& error) {
    return fail(error.code, "line {}: {}", number, error.message);
}

/// Adds the lines of standard input to the pipeline. Stops at the end of input, at a bad line, or
/// when the pipeline or the output has failed.
Result<void> feed(const AppendSettings& settings, CommitPipeline& pipeline, const Output& output) {
    RecordParser parser{settings.format, settings.key, settings.headers};
    LineSplitter input{parser.max_line_bytes()};
    if (::fcntl(STDIN_FILENO, F_GETPIPE_SZ) >= 0) {
        // A larger pipe lets the producer keep writing during a commit. It does no harm if the pipe
        // cannot be enlarged, as when the user's quota of pipe memory is used up.
        std::ignore = ::fcntl(STDIN_FILENO, F_SETPIPE_SZ, 1 << 20);
        if (settings.format == InputFormat::pipe) SF_TRY(delay_stop_signals());
    }
    ProgressLine progress{::isatty(STDIN_FILENO) == 0 && (!settings.ack || output_is_file())};
    while (!input.ended()) {
        SF_TRY(commit_if_paused(input, pipeline));
        if (pipeline.failure() || !output.good()) break;
        if (progress.due()) progress.show(counted(pipeline.acknowledged_records(), "record"));

        set_waiting_for_input(true);
        const Result<void> read = input.read();
        set_waiting_for_input(false);
        if (!read) return at_line(input.lines_taken() + 1, read.error());
        while (const auto line = input.take()) {
            if (const auto added = add_line(*line, settings, parser, pipeline); !added) {
                return at_line(line->number, added.error());
            }
        }
    }
    return {};
}

}  // namespace

Result<ExitStatus> run_append(CommandLine& line, Output& output) {
    AppendSettings settings;
    declare(line, settings);
    if (const auto status = line.parse()) return *status;
    if (settings.key.empty() &&
        (settings.format == InputFormat::text || settings.format == InputFormat::raw)) {
        return line.refuse("--key is required, unless the input is ndjson, pipe or kcat");
    }

    SF_TRY(check_input_is_not(settings.file));
    Store store = SF_TRY(Store::open(settings.file, settings.options));
    CommitPipeline pipeline{store, settings.ack ? &output : nullptr};
    const auto fed = feed(settings, pipeline, output);
    pipeline.drain();
    const auto closed = store.close();

    if (!fed) note(fed.error().message);
    if (pipeline.failure()) {
        note(pipeline.failure()->message);
    } else if (!closed) {
        note(closed.error().message);
    }
    if (!fed || pipeline.failure() || !closed) {
        return fail(ErrorCode::io, "stopped after appending {}",
                    counted(pipeline.acknowledged_records(), "record"));
    }
    // If an ack could not be printed, `feed` has stopped reading, and input may be left unappended.
    // So the command fails, even if the only cause is that the reader of the acks closed its pipe.
    return output.good() ? ExitStatus::fine : ExitStatus::failed;
}

}  // namespace streamfile::tools
