#include "bench/works/delivery.hpp"

#include "bench/harness/interruption.hpp"
#include "bench/systems/system.hpp"
#include "format/errors/try.hpp"

#include <streamfile/subscriptions.hpp>

#include <algorithm>

namespace streamfile::bench {

Result<Seconds> deliver_all(const Arena& arena, const Workload& workload, std::uint64_t records,
                            const std::function<void(Broker&, std::string_view key)>& subscribe) {
    const StoreOptions& options = arena.settings().store;
    const Clock::time_point start = Clock::now();
    App app{"ssbench"};
    auto& file = app.broker(FileBroker{arena.file(), {.store = options, .until = Until::idle}});
    for (std::size_t key = 0; key < workload.keys(); ++key) subscribe(file, workload.key(key));
    SF_TRY(app.start_polled());
    while (!app.finished()) {
        SF_TRY(check_not_interrupted());
        SF_TRY(app.poll(4096));
    }
    SF_TRY(app.stop());
    const Seconds took = Clock::now() - start;

    std::uint64_t acked = 0;
    for (const SubscriptionStats& stats : app.stats()) acked += stats.acked;
    const auto stored =
        SF_TRY(subscriptions(SF_TRY(Store::open(arena.file(), {.read_only = true}))));
    SF_TRY(check_read_back(streamfile_method(options),
                           acked == records && stored.size() == workload.keys() &&
                               std::ranges::none_of(stored, &SubscriptionInfo::lag)));
    return took;
}

}  // namespace streamfile::bench
