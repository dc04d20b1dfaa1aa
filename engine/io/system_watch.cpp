#include "engine/io/system_watch.hpp"

#include "engine/io/descriptor.hpp"
#include "format/errors/try.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>
#include <array>
#include <cstring>
#include <vector>

namespace streamfile::detail {
namespace {

constexpr std::uint32_t events_but_writes =
    IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE_SELF | IN_DELETE_SELF;

Watch::Events classify(std::string_view events) {
    Watch::Events found;
    // An inotify event may be followed by a name, but the event for a write never is. The loop ends
    // at the first event that is not a write, so it never has to step over a name.
    for (; events.size() >= sizeof(inotify_event) && !found.was_otherwise_changed;
         events.remove_prefix(sizeof(inotify_event))) {
        std::uint32_t mask = 0;
        std::memcpy(&mask, &events[offsetof(inotify_event, mask)], sizeof mask);
        (mask == IN_MODIFY ? found.was_written : found.was_otherwise_changed) = true;
    }
    return found;
}

class SystemWatch final : public Watch {
public:
    explicit SystemWatch(std::filesystem::path path) : path_(std::move(path)) {}

    Result<void> set_up(int descriptor) {
        changes_ = Descriptor{SF_TRY(checked(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)))};
        interrupts_ = Descriptor{SF_TRY(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)))};
        either_ = Descriptor{SF_TRY(checked(epoll_create1(EPOLL_CLOEXEC)))};
        for (const int source : {changes_.get(), interrupts_.get()}) {
            epoll_event event{.events = EPOLLIN, .data = {}};
            SF_TRY(checked(epoll_ctl(either_.get(), EPOLL_CTL_ADD, source, &event)));
        }
        return follow(path_of(descriptor)) ? Result<void>{} : follow(path_);
    }

    Result<void> follow(const std::filesystem::path& path) override {
        Descriptor file = Descriptor::open(path, O_PATH);
        if (!file) SF_TRY(checked(-1));
        // Without /proc the path is watched. The file may then not be found again, so its writes
        // are reported even while the watch is muted.
        if (!subscribe(path_of(file.get()), !is_muted_)) {
            SF_TRY(subscribe(path, true));
            file = {};
        }
        file_ = std::move(file);
        return {};
    }

    Result<void> set_muted(bool is_muted) override {
        epoll_event event{.events = is_muted ? 0U : EPOLLIN, .data = {}};
        SF_TRY(checked(epoll_ctl(either_.get(), EPOLL_CTL_MOD, changes_.get(), &event)));
        is_muted_ = is_muted;
        if (!file_) return {};
        Result<void> changed = subscribe(path_of(file_.get()), !is_muted);
        if (changed || !is_muted) return changed;
        // The process may have given up its right to read the file. The watch then keeps reporting
        // writes, which only costs the writers a little.
        file_ = {};
        return {};
    }

    void watch_path(const std::filesystem::path& path) override {
        watch_parts(watched_paths_.emplace_back(path));
    }

    [[nodiscard]] int descriptor() const override { return either_.get(); }

    Result<Events> wait(Instant deadline) override {
        pollfd either{either_.get(), POLLIN, 0};
        SF_TRY(checked(uninterrupted([&] {
            const Instant now = std::chrono::steady_clock::now();
            if (deadline <= now) return 0;
            const auto left = deadline - now;
            const timespec timeout{left / std::chrono::seconds{1},
                                   (left % std::chrono::seconds{1}).count()};
            return ppoll(&either, 1, deadline == Instant::max() ? nullptr : &timeout, nullptr);
        })));
        // The kernel merges identical events, so one read usually takes them all.
        std::array<char, 1024> buffer{};
        Events events = classify(SF_TRY(take(changes_, buffer)));
        events.was_interrupted = !SF_TRY(take(interrupts_, buffer)).empty();
        if (events.was_otherwise_changed) {
            for (const std::filesystem::path& path : watched_paths_) watch_parts(path);
        }
        return events;
    }

    // The result of `eventfd_write` is ignored. It fails only when the eventfd's counter is full,
    // and then the waiting thread wakes anyway.
    void interrupt() override { eventfd_write(interrupts_.get(), 1); }

private:
    Result<void> subscribe(const std::filesystem::path& path, bool reports_writes) const {
        const std::uint32_t events = events_but_writes | (reports_writes ? IN_MODIFY : 0U);
        SF_TRY(checked(inotify_add_watch(changes_.get(), path.c_str(), events)));
        return {};
    }

    /// Reads what a source has ready, without waiting.
    Result<std::string_view> take(const Descriptor& source, std::span<char> into) const {
        const ssize_t size = ::read(source.get(), into.data(), into.size());
        if (size < 0 && errno != EAGAIN) return system_failure(errno, "watch", path_);
        return std::string_view{into.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
    }

    /// Watches each part of the path for being moved or deleted. If a part is missing, it watches
    /// the parent directory for that part to appear. A directory without read permission cannot be
    /// watched, so a change to it is noticed only when the file next changes.
    void watch_parts(const std::filesystem::path& path) const {
        constexpr std::uint32_t goes = IN_MOVE_SELF | IN_DELETE_SELF | IN_DONT_FOLLOW | IN_MASK_ADD;
        constexpr std::uint32_t gains_entry = IN_CREATE | IN_MOVED_TO | IN_MASK_ADD;
        std::filesystem::path prefix = path.is_absolute() ? path.root_path() : ".";
        for (const std::filesystem::path& part : path.relative_path()) {
            if (inotify_add_watch(changes_.get(), (prefix / part).c_str(), goes) < 0 &&
                errno == ENOENT) {
                inotify_add_watch(changes_.get(), prefix.c_str(), gains_entry);
                return;
            }
            prefix /= part;
        }
    }

    [[nodiscard]] Result<int> checked(int result) const {
        if (result >= 0) return result;
        if (errno != EMFILE && errno != ENOSPC) return system_failure(errno, "watch", path_);
        return fail(ErrorCode::io,
                    "cannot watch {}: out of descriptors or inotify watches; raise `ulimit -n`, "
                    "fs.inotify.max_user_instances or fs.inotify.max_user_watches",
                    path_.native());
    }

    /// The path for error messages.
    std::filesystem::path path_;
    /// The paths that were given to `watch_path`. They are all added before the first `wait`, and
    /// from then on only the waiting thread uses them.
    std::vector<std::filesystem::path> watched_paths_;
    // These are constant after `set_up`: the inotify instance, the eventfd that `interrupt` writes
    // to, and an epoll instance that is readable when either of those is.
    Descriptor changes_;
    Descriptor interrupts_;
    Descriptor either_;
    // Only `follow` and `set_muted` use these. `file_` is the file that was last followed.
    Descriptor file_;
    bool is_muted_ = false;
};

}  // namespace

Result<std::unique_ptr<Watch>> make_system_watch(int descriptor,
                                                 const std::filesystem::path& path) {
    auto watch = std::make_unique<SystemWatch>(path);
    SF_TRY(watch->set_up(descriptor));
    return watch;
}

}  // namespace streamfile::detail
