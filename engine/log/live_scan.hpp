#pragma once

#include "engine/log/catalog_scan.hpp"
#include "engine/log/live_log.hpp"

namespace streamfile::detail {

/// A `KeyScan` or an `EntryScan` that goes on in the successor if a compaction takes its pages
/// away.
template <class Scan>
class LiveScan {
public:
    /// Lists the names that start with `prefix` and are greater than `after`, in the log that is
    /// current now.
    LiveScan(std::shared_ptr<LiveLog> live, std::string_view prefix, std::string_view after = {})
        : live_(std::move(live)), log_(live_->current()), scan_(*log_, prefix, after) {}

    void copy_in_shares() { scan_.copy_in_shares(); }

    [[nodiscard]] LiveLog& live() const { return *live_; }

    auto next() -> decltype(std::declval<Scan>().next()) {
        SF_TRY(live_->check_process());
        while (true) {
            auto item = scan_.next();
            if (item || log_->replacement() != Replacement::done) return item;
            std::shared_ptr<Log> successor = SF_TRY(live_->refresh());
            scan_.move_to(*successor);
            log_ = std::move(successor);
        }
    }

private:
    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Log> log_;
    Scan scan_;
};

}  // namespace streamfile::detail
