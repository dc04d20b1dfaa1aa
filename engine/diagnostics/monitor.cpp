#include "engine/diagnostics/monitor.hpp"

#include "engine/diagnostics/logging.hpp"

#include <fmt/format.h>
#include <utility>

namespace streamfile::detail {
namespace {

constexpr std::array<std::string_view, 5> activity_names{"syncing", "recording a sync", "retention",
                                                         "compaction", "replication"};

}  // namespace

Monitor::Monitor(std::filesystem::path path, LogSink sink)
    : path_(std::move(path)), sink_(std::move(sink)) {}

void Monitor::add_listener(std::weak_ptr<const LogSink> listener) {
    const Lock lock{mutex_};
    std::erase_if(listeners_, [](const auto& other) { return other.expired(); });
    listeners_.push_back(std::move(listener));
}

void Monitor::close() {
    deliver();
    const Lock lock{sink_mutex_};
    sink_ = nullptr;
}

void Monitor::report(LogLevel level, std::string message) {
    const Lock lock{mutex_};
    queued_.push_back({level, std::move(message)});
    has_queued_ = true;
}

void Monitor::note(Activity activity, const Result<void>& result) {
    const auto index = static_cast<std::size_t>(activity);
    const auto describe = [&](std::string_view state) {
        return fmt::format("{} of {} {}", activity_names.at(index), path_.native(), state);
    };
    std::optional<Error> failure;
    if (!result) failure = {result.error().code, describe("has failed: " + result.error().message)};

    std::optional<Error> before;
    {
        const Lock lock{mutex_};
        before = std::exchange(failures_.at(index), failure);
    }
    if (failure && (!before || before->code != failure->code)) {
        report(LogLevel::error, std::move(failure->message));
    } else if (before && !failure) {
        report(LogLevel::info, describe("no longer fails"));
    }
}

Result<void> Monitor::health() const {
    const Lock lock{mutex_};
    for (const std::optional<Error>& failure : failures_) {
        if (failure) return tl::unexpected(*failure);
    }
    return {};
}

void Monitor::deliver() {
    while (const std::optional<Line> line = take()) {
        const LogEvent event{line->level, {}, {}, line->text};
        if (const Lock lock{sink_mutex_}; sink_) {
            write_log_line(sink_, event);
            continue;
        }
        const std::vector<std::shared_ptr<const LogSink>> living = listeners();
        for (const auto& listener : living) write_log_line(*listener, event);
        if (living.empty()) write_log_line({}, event);
    }
}

std::optional<Monitor::Line> Monitor::take() {
    if (!has_queued()) return std::nullopt;
    const Lock lock{mutex_};
    if (queued_.empty()) return std::nullopt;
    Line oldest = std::move(queued_.front());
    queued_.pop_front();
    has_queued_ = !queued_.empty();
    return oldest;
}

std::vector<std::shared_ptr<const LogSink>> Monitor::listeners() const {
    const Lock lock{mutex_};
    std::vector<std::shared_ptr<const LogSink>> living;
    for (const auto& listener : listeners_) {
        if (auto locked = listener.lock()) living.push_back(std::move(locked));
    }
    return living;
}

}  // namespace streamfile::detail
