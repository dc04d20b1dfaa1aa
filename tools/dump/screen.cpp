#include "tools/dump/screen.hpp"

#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <algorithm>
#include <array>

namespace streamfile::tools {
namespace {

using detail::uninterrupted;

/// The escape sequences that switch to the alternate screen and hide the cursor, and that undo
/// both.
constexpr std::string_view enter_display = "\x1b[?1049h\x1b[?25l";
constexpr std::string_view leave_display = "\x1b[?25h\x1b[?1049l";

Result<sigset_t> watched_signals() {
    sigset_t set;
    bool is_made = ::sigemptyset(&set) == 0;
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCONT, SIGTSTP, SIGWINCH}) {
        is_made = is_made && ::sigaddset(&set, number) == 0;
    }
    if (!is_made) return errno_failure(errno, "list signals");
    return set;
}

/// Reads the keys that were typed. Returns true if one is `q`, or if the terminal's input has
/// ended.
Result<bool> take_keys() {
    std::array<char, 64> keys{};
    const ssize_t size = ::read(STDIN_FILENO, keys.data(), keys.size());
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) return false;
    if (size < 0 && errno != EIO) return errno_failure(errno, "read from the terminal");
    return size <= 0 ||
           std::string_view(keys.data(), size).find_first_of("qQ") != std::string::npos;
}

}  // namespace

Screen::~Screen() {
    if (const Result<void> restored = give_back(); !restored) note(restored.error().message);
}

Result<void> Screen::borrow() {
    // In a background job, `tcdrain` makes the kernel suspend the process until the job is brought
    // to the foreground. Call it before blocking signals, so that `kill` can still end the job
    // meanwhile.
    if (uninterrupted([] { return ::tcdrain(STDOUT_FILENO); }) != 0) {
        return errno_failure(errno, "use the terminal");
    }
    const sigset_t watched = SF_TRY(watched_signals());
    sigset_t mask;
    if (::sigprocmask(SIG_BLOCK, &watched, &mask) != 0)
        return errno_failure(errno, "block signals");
    signal_mask_ = mask;
    signals_ = detail::Descriptor{::signalfd(-1, &watched, SFD_CLOEXEC)};
    if (!signals_) return errno_failure(errno, "watch for signals");

    if (termios modes{}; ::isatty(STDIN_FILENO) == 1) {
        if (::tcgetattr(STDIN_FILENO, &modes) != 0) return errno_failure(errno, "use the terminal");
        modes_ = modes;
        modes.c_lflag &= ~(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
        if (::tcsetattr(STDIN_FILENO, TCSANOW, &modes) != 0) {
            return errno_failure(errno, "set the terminal's modes");
        }
    }
    output_.write(enter_display);
    is_shown_ = true;
    return {};
}

Result<void> Screen::give_back() {
    if (std::exchange(is_shown_, false)) output_.write(leave_display);
    output_.flush();
    Result<void> restored;
    // EIO means that the terminal is gone, so there is nothing to restore.
    if (const auto modes = std::exchange(modes_, std::nullopt);
        modes && ::tcsetattr(STDIN_FILENO, TCSANOW, &*modes) != 0 && errno != EIO) {
        restored = errno_failure(errno, "restore the terminal's modes");
    }
    if (const auto mask = std::exchange(signal_mask_, std::nullopt);
        mask && ::sigprocmask(SIG_SETMASK, &*mask, nullptr) != 0) {
        restored = errno_failure(errno, "unblock signals");
    }
    return restored;
}

Result<Room> Screen::room() {
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
        return errno_failure(errno, "tell the terminal's size");
    }
    // A serial line, or a terminal whose size was never set, reports a size of 0. Assume 80 by 24.
    return Room{size.ws_col > 0 ? size.ws_col : 80U, size.ws_row > 0 ? size.ws_row : 24U,
                unlimited};
}

void Screen::show(const std::vector<std::string>& lines) {
    // Erase each row of the screen before writing its text. If the text fills the row, the cursor
    // stays on the last character, so erasing afterwards would remove that character.
    std::string text;
    for (std::size_t row = 0; row < lines.size(); ++row) {
        text += fmt::format("\x1b[{};1H\x1b[{}{}", row + 1, row + 1 < lines.size() ? 'K' : 'J',
                            lines[row]);
    }
    output_.write(text);
    output_.flush();
}

Result<Screen::Event> Screen::wait(std::chrono::steady_clock::time_point deadline) {
    using namespace std::chrono;
    while (true) {
        const milliseconds left = std::clamp<milliseconds>(
            ceil<milliseconds>(deadline - steady_clock::now()), 0ms, hours{24});
        std::array<pollfd, 2> inputs{
            {{signals_.get(), POLLIN, 0}, {modes_ ? STDIN_FILENO : -1, POLLIN, 0}}};
        if (::poll(inputs.data(), inputs.size(), static_cast<int>(left.count())) < 0 &&
            errno != EINTR) {
            return errno_failure(errno, "wait for the terminal");
        }
        if (inputs[0].revents != 0) return take_signal();
        if (inputs[1].revents != 0 && SF_TRY(take_keys())) return Event::quit;
        if (left == 0ms) return Event::deadline;
    }
}

Result<Screen::Event> Screen::take_signal() {
    signalfd_siginfo taken{};
    if (uninterrupted([&] { return ::read(signals_.get(), &taken, sizeof taken); }) < 0) {
        return errno_failure(errno, "take a signal");
    }
    if (taken.ssi_signo == SIGWINCH || taken.ssi_signo == SIGCONT) return Event::redraw;
    if (taken.ssi_signo != SIGTSTP) return Event::quit;
    SF_TRY(give_back());
    if (std::raise(SIGTSTP) != 0) return errno_failure(errno, "stop");
    SF_TRY(borrow());
    return Event::redraw;
}

}  // namespace streamfile::tools
