#include "engine/replica/replicate.hpp"

#include "engine/catalog/policies.hpp"
#include "engine/replica/replicator.hpp"
#include "format/errors/on_exit.hpp"

#include <algorithm>

namespace streamfile {
namespace detail {
namespace {

using namespace std::chrono_literals;

/// How long the last commits may take to ship, after a request to stop.
constexpr std::chrono::seconds stop_grace{5};
/// The pause after a failure doubles up to this, unless the interval is longer.
constexpr std::chrono::seconds longest_retry_pause{10};

/// Whether trying again cannot help.
bool is_lasting(const Error& error) {
    return error.code == ErrorCode::conflict || error.code == ErrorCode::damaged ||
           error.code == ErrorCode::timeout;
}

/// Runs a `Replicator` in rounds, and sleeps between them.
class Rounds {
public:
    Rounds(LiveLog& live, const ReplicateOptions& options) : live_(live), options_(options) {}

    Result<void> run(const std::filesystem::path& name) {
        const std::unique_ptr<ReplicaPlace> place =
            SF_TRY(open_place(name, [&] { return go_on(); }));
        Replicator replicator{live_, *place, options_.keep, [&] {
                                  report(replicator);
                                  return go_on();
                              }};
        SF_TRY(replicator.look());
        // Only now is the folder made. If it goes later, its disk may have been unmounted.
        SF_TRY(place->make_folder("", live_.location()));
        while (!SF_TRY(run_round(replicator))) {
        }
        return {};
    }

private:
    [[nodiscard]] Instant now() const { return live_.clock().now(); }

    Result<void> go_on() {
        if (options_.stop.stop_requested()) give_up_at_ = std::min(give_up_at_, now() + stop_grace);
        if (now() < give_up_at_) return {};
        return fail(ErrorCode::timeout, "stopped before the replica had all commits of {}",
                    live_.path().native());
    }

    void report(const Replicator& replicator) {
        live_.monitor().deliver();
        if (!options_.on_status) return;
        ReplicaStatus status = replicator.status();
        status.failure = failure_;
        if (status.behind_bytes > 0 || !replicator.has_reached_goal()) {
            status.behind = std::chrono::ceil<std::chrono::milliseconds>(now() - complete_at_);
        }
        options_.on_status(status);
    }

    /// Returns true after the last round.
    Result<bool> run_round(Replicator& replicator) {
        const bool is_stopping = options_.stop.stop_requested();
        const Instant start = now();
        Instant next_round = after(start, options_.interval);
        SF_TRY(replicator.look());
        std::optional<Instant> chores_until = options_.once ? Instant::max() : next_round;
        if (is_stopping) chores_until.reset();
        const Result<void> shipped = replicator.ship(chores_until);
        if (replicator.has_reached_goal()) complete_at_ = start;
        has_worked_ |= replicator.has_reached_goal() || replicator.status().shipped_bytes > 0;

        const bool is_last = is_stopping || options_.once;
        if (!shipped && (is_last || !has_worked_ || is_lasting(shipped.error()))) SF_TRY(shipped);
        live_.monitor().note(Activity::replication, shipped);
        failure_ = shipped ? std::nullopt : std::optional{shipped.error()};
        report(replicator);
        // A snapshot or a gap may need the frames that were written meanwhile.
        if (shipped && !replicator.has_reached_goal()) return go_on().map([] { return false; });
        if (is_last) return true;

        retry_pause_ =
            shipped ? 0ms
                    : std::min<std::chrono::milliseconds>(
                          std::max(2 * retry_pause_, options_.interval), longest_retry_pause);
        next_round = std::max(next_round, now() + retry_pause_);
        SF_TRY(sleep(replicator, next_round));
        return false;
    }

    /// Sleeps until `next_round`, and then for as long as there is nothing to do.
    Result<void> sleep(Replicator& replicator, Instant next_round) {
        if (watched_.lock() != live_.current()) {
            watched_ = live_.current();
            watch_ = SF_TRY(live_.current()->file().watch());
            watch_->watch_path(live_.location());
            SF_TRY(watch_->set_muted(true));
        }
        const std::stop_callback wake{options_.stop, [&] { watch_->interrupt(); }};
        SF_TRY(watch_->wait(next_round));
        if (options_.stop.stop_requested() || !replicator.has_reached_goal() ||
            now() >= replicator.chore_due() || SF_TRY(replicator.has_news())) {
            return {};
        }
        // Only an idle file is watched, so a busy writer does not pay for the events.
        SF_TRY(watch_->set_muted(false));
        SF_TRY(live_.current()->check_path());
        if (!SF_TRY(replicator.has_news())) {
            SF_TRY(watch_->wait(replicator.chore_due()));
            complete_at_ = now();
        }
        return watch_->set_muted(true);
    }

    LiveLog& live_;
    const ReplicateOptions& options_;
    std::unique_ptr<Watch> watch_;
    std::weak_ptr<Log> watched_;
    /// When the replica was last known to have every commit.
    Instant complete_at_ = now();
    Instant give_up_at_ = Instant::max();
    /// Until the place has worked once, a failure is more likely a mistake than an outage.
    bool has_worked_ = false;
    std::optional<Error> failure_;
    std::chrono::milliseconds retry_pause_{0};
};

}  // namespace

Result<void> replicate(const std::filesystem::path& file, const std::filesystem::path& place,
                       const ReplicateOptions& options, Environment environment) {
    if (options.interval < 1ms || options.interval > longest_age) {
        return fail(ErrorCode::invalid_argument, "the interval must be from 1 ms to 100 years");
    }
    if (options.keep && (*options.keep < 0ms || *options.keep > longest_age)) {
        return fail(ErrorCode::invalid_argument, "history can be kept for 0 to 100 years");
    }
    // A replicator looks up few names, and only once each.
    environment.tuning.page_cache_bytes = 2 * mib;
    StoreOptions reading{.read_only = true};
    if (options.log) reading.log = options.log;
    const std::shared_ptr<LiveLog> live = SF_TRY(LiveLog::open(file, reading, environment));
    const OnExit deliver_last_lines{[&] { live->monitor().close(); }};
    return Rounds{*live, options}.run(place);
}

}  // namespace detail

Result<void> replicate(const std::filesystem::path& file, const std::filesystem::path& place,
                       const ReplicateOptions& options) {
    return detail::replicate(file, place, options, {});
}

}  // namespace streamfile
