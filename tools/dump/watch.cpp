#include "format/errors/try.hpp"
#include "runtime/inspect/sampled_overview.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/report.hpp"
#include "tools/dump/screen.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/time.hpp"

#include <unistd.h>
#include <limits>
#include <thread>

namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

struct WatchSettings {
    std::filesystem::path file;
    nanoseconds interval = 1s;
    std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
};

/// Takes overviews of a file, and keeps the two latest so that rates can be worked out from them.
class Sampler {
public:
    Sampler(const WatchSettings& settings, Store store)
        : settings_(settings), store_(std::move(store)) {}

    Result<void> take() {
        SF_TRY(store_.health());
        earlier_ = std::move(latest_);
        time_ = std::chrono::system_clock::now();
        latest_.taken = steady_clock::now();
        latest_.overview = SF_TRY(detail::sampled_overview(store_, time_, sampled_keys));
        // The interval counts from the end of this sample, so that a file that is slow to sample
        // cannot keep a core busy.
        due_ = steady_clock::now() + settings_.interval;
        ++count_;
        return {};
    }

    [[nodiscard]] bool is_done() const { return count_ >= settings_.count; }
    [[nodiscard]] steady_clock::time_point due() const { return due_; }
    [[nodiscard]] const FileInfo& file() const { return latest_.overview.file; }

    [[nodiscard]] std::vector<std::string> lines(const Room& room, std::string_view hint) const {
        return live_report(
            fmt::format("file    {} at {}{}", settings_.file.native(), format_second(time_), hint),
            latest_, count_ > 1 ? &earlier_ : nullptr, room);
    }

private:
    const WatchSettings& settings_;
    Store store_;
    Sample earlier_;
    Sample latest_;
    Timestamp time_;
    steady_clock::time_point due_;
    std::uint64_t count_ = 0;
};

void print(const Sampler& sampler, const Room& room, Output& output) {
    for (const std::string& line : sampler.lines(room, "")) output.write(line + '\n');
    output.flush();
}

Result<void> print_snapshots(Sampler& sampler, Output& output) {
    exit_when_output_closes();
    for (print(sampler, {}, output); !sampler.is_done() && output.good();) {
        std::this_thread::sleep_until(sampler.due());
        SF_TRY(sampler.take());
        output.write("\n");
        print(sampler, {}, output);
    }
    return {};
}

Result<void> fill_screen(Sampler& sampler, Output& output) {
    Screen screen{output};
    SF_TRY(screen.borrow());
    Room room = SF_TRY(Screen::room());
    while (!sampler.is_done() && output.good()) {
        screen.show(sampler.lines(room, "; q quits"));
        const Screen::Event event = SF_TRY(screen.wait(sampler.due()));
        if (event == Screen::Event::quit) break;
        if (event == Screen::Event::deadline) SF_TRY(sampler.take());
        room = SF_TRY(Screen::room());
    }
    SF_TRY(screen.give_back());
    // Print the last report on the normal screen, so that it stays visible. Leave a line for the
    // prompt.
    room.height = std::max<std::size_t>(room.height - 1, 1);
    print(sampler, room, output);
    return {};
}

}  // namespace

Result<ExitStatus> run_watch(CommandLine& line, Output& output) {
    WatchSettings settings;
    line.path("FILE", "The stream file", settings.file);
    line.value({"--interval", "D", "The time between samples, such as 250ms (default: 1s)"},
               settings.interval, parse_duration);
    line.value({"--count", "N", "Stop after so many samples"}, settings.count, parse_count);
    if (const auto status = line.parse()) return *status;
    if (settings.interval < 1ms || settings.interval > 24h) {
        return line.refuse("--interval must be from 1ms to 1d");
    }
    if (settings.count == 0) return line.refuse("--count must be 1 or more");

    Sampler sampler{settings, SF_TRY(open_read_only(settings.file))};
    SF_TRY(sampler.take());
    SF_TRY(::isatty(STDOUT_FILENO) == 1 ? fill_screen(sampler, output)
                                        : print_snapshots(sampler, output));
    // Report no torn tail, because it may be a commit that a writer is still writing.
    return report_findings(sampler.file().damage, 0, output);
}

}  // namespace streamfile::tools
