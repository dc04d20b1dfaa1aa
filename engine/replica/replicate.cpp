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
/// The pause after a failure doubles up to this.
constexpr std::chrono::seconds longest_retry_pause{10};

/// Whether trying again cannot help.
bool is_lasting(const Error& error) {
    return error.code == ErrorCode::conflict || error.code == ErrorCode::damaged ||
           error.code == ErrorCode::timeout || error.code == ErrorCode::newer_format;
}

/// Runs a `Replicator` in rounds, and sleeps between them.
class Rounds {
public:
    Rounds(LiveLog& live, const ReplicateOptions& options) : live_(live), options_(options) {}

    Result<void> run(const std::filesystem::path& name) {
        place_ = SF_TRY(open_place(name, [&] {
            if (now() - reported_at_ >= 1s) report();
            return go_on();
        }));
        replicator_ = std::make_unique<Replicator>(live_, *place_, options_.keep);
        SF_TRY(replicator_->look());
        // Only now is the folder made. If it goes later, its disk may have been unmounted.
        SF_TRY(place_->make_folder("", live_.location()));
        while (!SF_TRY(run_round())) continue;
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

    void report() {
        reported_at_ = now();
        live_.monitor().deliver();
        if (!options_.on_status) return;
        ReplicaStatus status = replicator_->status();
        status.failure = failure_;
        if (status.behind_bytes > 0 || !replicator_->has_reached_goal()) {
            const std::chrono::nanoseconds behind =
                complete_at_ || !status.restorable
                    ? now() - complete_at_.value_or(started_at_)
                    : live_.clock().wall() - std::min(*status.restorable, live_.clock().wall());
            status.behind = std::chrono::ceil<std::chrono::milliseconds>(behind);
        }
        options_.on_status(status);
    }

    /// Returns the number of pieces.
    Result<std::uint64_t> ship_commits() {
        std::uint64_t pieces = 0;
        for (; SF_TRY(replicator_->ship_next()); ++pieces) {
            report();
            SF_TRY(go_on());
        }
        return pieces;
    }

    /// Works until `until`. It takes one step more than the commits have taken pieces even after
    /// that, so that a snapshot gains on the file.
    Result<void> do_chores(Instant until, std::uint64_t pieces) {
        for (std::uint64_t steps = 0;
             !options_.stop.stop_requested() && (steps <= pieces || now() < until); ++steps) {
            if (!SF_TRY(replicator_->do_chore())) break;
            report();
        }
        return {};
    }

    /// Returns true after the last round.
    Result<bool> run_round() {
        const bool is_last = options_.once || options_.stop.stop_requested();
        const Instant start = now();
        const Instant next_round = after(start, options_.interval);
        SF_TRY(replicator_->look());
        const Result<std::uint64_t> pieces = ship_commits();
        const bool is_complete = replicator_->has_reached_goal();
        if (is_complete) complete_at_ = start;
        has_worked_ |= is_complete || replicator_->status().shipped_bytes > 0;
        if (!pieces && (is_last || !has_worked_ || is_lasting(pieces.error()))) SF_TRY(pieces);
        live_.monitor().note(Activity::replication, pieces.map([](std::uint64_t) {}));
        failure_ = pieces ? std::nullopt : std::optional{pieces.error()};
        report();
        if (!pieces) {
            retry_pause_ = std::min<std::chrono::milliseconds>(
                std::max(2 * retry_pause_, options_.interval), longest_retry_pause);
            return sleep(now() + retry_pause_).map([] { return false; });
        }
        retry_pause_ = 0ms;
        // A snapshot or a gap may need the frames that were written meanwhile.
        if (!is_complete) return go_on().map([] { return false; });

        const Result<void> done = do_chores(options_.once ? Instant::max() : next_round, *pieces);
        if (is_last) return done.map([] { return true; });
        if (!done) {
            live_.monitor().report(
                LogLevel::error, "a new snapshot, or pruning, is put off: " + done.error().message);
            live_.monitor().deliver();
        }
        return sleep(next_round).map([] { return false; });
    }

    /// Sleeps until `next_round`, and then for as long as there is nothing to do.
    Result<void> sleep(Instant next_round) {
        if (watched_.lock() != live_.current()) {
            watched_ = live_.current();
            watch_ = SF_TRY(live_.current()->file().watch());
            watch_->watch_path(live_.location());
            SF_TRY(watch_->set_muted(true));
        }
        const std::stop_callback wake{options_.stop, [&] { watch_->interrupt(); }};
        SF_TRY(watch_->wait(next_round));
        if (options_.stop.stop_requested() || !replicator_->has_reached_goal() ||
            now() >= replicator_->chore_due() || SF_TRY(replicator_->has_news())) {
            return {};
        }
        // Only an idle file is watched, so a busy writer does not pay for the events.
        SF_TRY(watch_->set_muted(false));
        SF_TRY(live_.current()->check_path());
        if (!SF_TRY(replicator_->has_news())) {
            SF_TRY(watch_->wait(replicator_->chore_due()));
            complete_at_ = now();
        }
        return watch_->set_muted(true);
    }

    LiveLog& live_;
    const ReplicateOptions& options_;
    std::unique_ptr<ReplicaPlace> place_;
    std::unique_ptr<Replicator> replicator_;
    std::unique_ptr<Watch> watch_;
    std::weak_ptr<Log> watched_;
    Instant started_at_ = now();
    Instant reported_at_ = now();
    /// When this call last saw that the replica had every commit.
    std::optional<Instant> complete_at_;
    Instant give_up_at_ = Instant::max();
    /// Until the place has worked once, a failure is more likely a mistake than an outage.
    bool has_worked_ = false;
    std::optional<Error> failure_;
    std::chrono::milliseconds retry_pause_{0};
};

}  // namespace

Result<void> replicate(const std::filesystem::path& file, const std::filesystem::path& place,
                       const ReplicateOptions& options, Environment environment) {
    if (options.interval < 1ms || options.interval > longest_duration) {
        return fail(ErrorCode::invalid_argument, "the interval must be from 1 ms to 100 years");
    }
    if (options.keep && (*options.keep < 0ms || *options.keep > longest_duration)) {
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
