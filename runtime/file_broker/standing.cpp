#include "runtime/file_broker/standing.hpp"

#include "format/bytes/bytes.hpp"

namespace streamfile::detail {

void Standing::settle(Sequence sequence) {
    if (seeking) entry.spent.add(sequence);
    if (!seeking || sequence < *seeking) entry.settled.add(sequence);
    if (!entry.charges.empty()) {
        entry.charges.erase(sequence);
        charged_by_this_owner.erase(sequence);
    }
}

void Standing::seek(const Seek& seek) {
    const Sequence target = std::min(seek.to.next, max_number);
    start_time = start_time_of(seek.to);
    entry.spent.add(entry.settled);
    // If an earlier seek is still under way, this one replaces it. The earlier seek may have
    // removed sequences from `settled`, so restore them from `spent`, which includes everything
    // that was settled before that seek.
    if (seeking) entry.settled = entry.spent;
    // Everything from the target on becomes unsettled. A forward seek also marks the records that
    // it jumps over as settled, starting at `seek.from`, the message that asked for it. Unsettled
    // records below both `seek.from` and the target stay unsettled, and are still delivered.
    entry.settled.remove_from(target);
    entry.settled.add(seek.from, target);
    entry.delivery_limit = suspect_until = 0;
    entry.charges.clear();
    charged_by_this_owner.clear();
    seeking = target;
}

void Standing::refund(Sequence sequence) {
    if (charged_by_this_owner.erase(sequence) == 0) return;
    if (--entry.charges[sequence] == 0) entry.charges.erase(sequence);
}

}  // namespace streamfile::detail
