#include "bench/program/arguments.hpp"

#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/limits.hpp>

#include <fmt/format.h>
#include <algorithm>

namespace streamfile::bench {
namespace {

using tools::CommandLine;

constexpr std::uint64_t max_threads = 1024;

template <class Parse>
auto between(Parse parse, std::uint64_t least, std::uint64_t most = UINT64_MAX) {
    return [=](std::string_view text) -> Result<std::uint64_t> {
        const std::uint64_t number = SF_TRY(parse(text));
        if (number < least)
            return detail::fail(ErrorCode::invalid_argument, "must be {} or more", least);
        if (number > most)
            return detail::fail(ErrorCode::invalid_argument, "must be {} or less", most);
        return number;
    };
}

}  // namespace

void declare_common(CommandLine& line, Settings& settings) {
    line.path("DIR", "A directory on the disk to measure (default: this one)", settings.directory,
              CommandLine::Occurs::at_most_once);
    line.value({"--size", "SIZE",
                fmt::format("Payload of the largest file, in whole MiB (default: {})",
                            tools::format_size(settings.size_bytes))},
               settings.size_bytes, [](std::string_view text) {
                   return between(tools::parse_size, chunk_bytes)(text).map(
                       [](std::uint64_t size) { return size / chunk_bytes * chunk_bytes; });
               });
    line.value({"--record-size", "SIZE", "Payload of a record (default: 256)"},
               settings.record_bytes, between(tools::parse_size, min_record_bytes, chunk_bytes));
    line.value(
        {"--keys", "N", fmt::format("Keys that records are dealt to (default: {})", settings.keys)},
        settings.keys, between(tools::parse_count, 1, limits::keys_in_file));
    line.value({"--runs", "N",
                fmt::format("Runs of which the median is taken (default: {})", settings.runs)},
               settings.runs, between(tools::parse_count, 1));
    line.choice("--compress", "streamfile's compression (default: none)",
                settings.store.compression,
                {{"none", Compression::none}, {"zstd", Compression::zstd}});
    line.choice("--io", "streamfile's I/O path (default: io_uring)", settings.store.io_path,
                {{"io_uring", IoPath::io_uring}, {"plain", IoPath::plain}});
    line.flag("--json", "Print one JSON object", settings.json);
}

void declare_choice(CommandLine& line, Settings& settings, std::span<const Work> works) {
    std::string listed;
    for (const Work& one : works) listed.append(listed.empty() ? "" : ", ").append(one.name);
    line.option({"--work", "NAME", "Measure only this; may be repeated. One of: " + listed},
                CommandLine::Occurs::any_number,
                [=, &settings](std::string_view name) -> Result<void> {
                    if (std::ranges::count(works, name, &Work::name) == 0) {
                        return detail::fail(ErrorCode::invalid_argument, "{} is none of {}",
                                            detail::quoted(name), listed);
                    }
                    settings.works.emplace_back(name);
                    return {};
                });
    line.value({"--duration", "D", "Length of a run of one record a call (default: 1s)"},
               settings.duration, [](std::string_view text) -> Result<std::chrono::nanoseconds> {
                   const auto duration = SF_TRY(tools::parse_duration(text));
                   if (duration <= std::chrono::hours{1}) return duration;
                   return detail::fail(ErrorCode::invalid_argument, "must be 1h or less");
               });
}

void declare_works(CommandLine& line, Settings& settings) {
    declare_choice(line, settings, work::all);
    line.value({"--threads", "N", "Writers of append-bulk, -large and -written (default: 1)"},
               settings.threads, between(tools::parse_count, 1, max_threads));
    line.choice("--durability", "Of each commit of append-bulk and -large (default: written)",
                settings.store.durability,
                {{"written", Durability::written}, {"durable", Durability::durable}});
    line.option({"--text", "FILE", "Lines for zstd-speed and zstd-size, such as a log"},
                CommandLine::Occurs::at_most_once, [&](std::string_view path) {
                    settings.text = path;
                    return Result<void>{};
                });
}

}  // namespace streamfile::bench
