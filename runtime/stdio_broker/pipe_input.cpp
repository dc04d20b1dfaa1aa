#include "runtime/stdio_broker/pipe_input.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <array>

namespace streamfile::detail {
namespace {

/// A signal to the whole pipeline may kill the previous stage in the middle of a line, a moment
/// before the same signal stops this app. So when the last line has no LF, the input thread waits
/// this long for a stop, and refuses the line if one comes.
constexpr std::chrono::milliseconds signal_delay{50};

/// Returns the file-type bits of a descriptor's mode, or 0 if the descriptor is closed. An eventfd
/// or the like has no type bits. So a closed standard stream still gives 0 if the process has since
/// opened an eventfd with the same descriptor number.
mode_t type_of(int descriptor) {
    struct stat status{};
    return ::fstat(descriptor, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

void warn_of_unread(Control& control, std::uint64_t line_number) {
    control.log(LogLevel::warning, {},
                fmt::format("stopped before the end of input: line {} and those after it are not "
                            "passed on",
                            line_number));
}

}  // namespace

Result<void> check_standard_stream(int descriptor) {
    if (type_of(descriptor) != 0) return {};
    return fail(ErrorCode::io, "standard {} is closed",
                descriptor == STDIN_FILENO ? "input" : "output");
}

PipeInput::PipeInput(std::shared_ptr<Intake> intake, std::shared_ptr<Stage> stage,
                     std::shared_ptr<PipeOutput> output, std::chrono::milliseconds linger,
                     const AppEnvironment& environment)
    : Task({}),
      intake_(std::move(intake)),
      stage_(std::move(stage)),
      output_(std::move(output)),
      longest_linger_(environment.shutdown_timeout / 2),
      control_(environment.control),
      linger_left_(std::clamp<std::chrono::milliseconds>(linger, {}, longest_duration)) {
    // After a stop, go on reading only from a pipe or a socket, where unread input would be lost.
    // Unread input in a file or a terminal stays there.
    const mode_t input = type_of(STDIN_FILENO);
    is_pipe_ = input == S_IFIFO || input == S_IFSOCK;
    if (!is_pipe_) linger_left_ = {};
    watches_output_ = type_of(STDOUT_FILENO) == S_IFIFO &&
                      (::fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY;
}

Step PipeInput::step(Instant /*now*/, std::size_t /*limit*/) {
    if (std::exchange(started_, true)) return {};
    Result<std::thread> thread = start_background_thread([this] {
        const Result<void> ran = guarded("reading standard input", [this] { return run(); });
        if (!ran) control_->fail(ran.error());
    });
    if (thread) {
        thread_ = *std::move(thread);
    } else {
        control_->fail(thread.error());
    }
    return {};
}

void PipeInput::close() {
    SF_ASSERT(control_->stopping());
    if (thread_.joinable()) thread_.join();
}

Result<void> PipeInput::run() {
    room_ = std::make_shared<Descriptor>(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!*room_) return system_failure(errno, "create", "an eventfd");
    // This fails only when the counter is full, and then the descriptor is readable already.
    stage_->room_wakeup()->connect([room = room_] { (void)eventfd_write(room->get(), 1); });
    stage_->room_wakeup()->reset();
    const std::stop_callback wake{control_->stop_token(),
                                  [this] { stage_->room_wakeup()->notify(); }};
    Instant deadline = Instant::max();
    while (!output_->has_failed()) {
        const Instant now = Instant::clock::now();
        if (control_->stopping()) deadline = std::min(deadline, after(now, longest_linger_));
        const bool is_lingering = deadline != Instant::max();
        // The last pass of this loop takes every complete line from the splitter's buffer, even if
        // the stage's queues are full, because lines left in the buffer would be lost.
        const bool is_last =
            is_lingering && (now >= deadline || linger_left_ <= linger_left_.zero());
        const bool has_room = take_lines(is_last);
        if (splitter_.ended() && !splitter_.holds_bytes()) break;
        if (is_last) {
            if (splitter_.holds_bytes() || (is_pipe_ && SF_TRY(splitter_.readable({})))) {
                warn_of_unread(*control_, splitter_.lines_taken() + 1);
            }
            break;
        }
        // `linger_left_` goes down only while this thread waits for the previous stage to write
        // more. Time spent on input that has already arrived does not count.
        const bool uses_linger = is_lingering && has_room && !SF_TRY(splitter_.readable({}));
        const Instant start = Instant::clock::now();
        SF_TRY(wait(uses_linger ? std::min(deadline, after(start, linger_left_)) : deadline,
                    has_room));
        if (uses_linger) linger_left_ -= Instant::clock::now() - start;
    }
    stage_->end_input();
    // Keep watching standard output, so that the app stops if its reader goes away.
    while (!control_->stopping()) SF_TRY(wait(Instant::max(), false));
    return {};
}

bool PipeInput::take_lines(bool takes_all) {
    bool has_room = true;
    while ((has_room = takes_all || stage_->has_room())) {
        const std::optional<Line> line = splitter_.take();
        if (!line) break;
        if (!line->terminated && is_pipe_ &&
            control_->wait_until(Instant::clock::now() + signal_delay,
                                 [this] { return control_->stopping(); })) {
            intake_->refuse(line->number, cut_by_stop());
        } else {
            intake_->take(*line);
        }
    }
    stage_->hand_over();
    return has_room;
}

Result<void> PipeInput::wait(Instant deadline, bool reads) {
    // The writing end of a pipe is never readable, so `poll` reports it only when its reader has
    // gone.
    std::array watched{pollfd{room_->get(), POLLIN, 0},
                       pollfd{watches_output_ ? STDOUT_FILENO : -1, POLLIN, 0},
                       pollfd{reads ? STDIN_FILENO : -1, POLLIN, 0}};
    const auto& [room, output, input] = watched;
    const auto left = std::max(deadline - Instant::clock::now(), Instant::duration::zero());
    const auto seconds = std::chrono::floor<std::chrono::seconds>(left);
    const timespec timeout{seconds.count(), (left - seconds).count()};
    if (ppoll(watched.data(), watched.size(), deadline == Instant::max() ? nullptr : &timeout,
              nullptr) < 0 &&
        errno != EINTR) {
        return system_failure(errno, "wait for", "standard input");
    }
    if (room.revents != 0) {
        eventfd_t count = 0;
        if (eventfd_read(room_->get(), &count) != 0)
            return system_failure(errno, "read", "an eventfd");
        stage_->room_wakeup()->reset();
    }
    if (output.revents != 0) output_->hang_up();
    if (input.revents == 0) return {};
    const Result<void> read = splitter_.read();
    if (read || read.error().code != ErrorCode::limit_exceeded) return read;
    splitter_.skip_line();
    intake_->refuse(splitter_.lines_taken(), read.error());
    return {};
}

}  // namespace streamfile::detail
