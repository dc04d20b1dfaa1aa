#include "runtime/file_broker/standing.hpp"

#include "format/bytes/bytes.hpp"

namespace streamfile::detail {

void Standing::settle(Sequence sequence) {
    if (seeking) position.spent.add(sequence);
    if (!seeking || sequence < *seeking) position.settled.add(sequence);
    if (!position.charges.empty()) clear_charges(sequence);
}

void Standing::skip(Sequence first, Sequence end) {
    position.settled.add(first, end);
    position.charges.erase(position.charges.lower_bound(first), position.charges.lower_bound(end));
    charged_by_this_owner.erase(charged_by_this_owner.lower_bound(first),
                                charged_by_this_owner.lower_bound(end));
}

void Standing::seek(const Seek& seek) {
    const Sequence target = std::min(seek.to.next, max_number);
    position.start_time = start_time_of(seek.to);
    position.spent.add(position.settled);
    // If an earlier seek is still under way, this one replaces it. The earlier seek may have
    // removed sequences from `settled`, so restore them from `spent`, which includes everything
    // that was settled before that seek.
    if (seeking) position.settled = position.spent;
    // Everything from the target on becomes unsettled. A forward seek also marks the records that
    // it jumps over as settled, starting at `seek.from`, the message that asked for it. Unsettled
    // records below both `seek.from` and the target stay unsettled, and are still delivered.
    position.settled.remove_from(target);
    position.settled.add(seek.from, target);
    suspect_until = 0;
    position.charges.clear();
    charged_by_this_owner.clear();
    seeking = target;
}

std::uint32_t Standing::earlier_charges(Sequence sequence) const {
    const auto found = position.charges.find(sequence);
    if (found == position.charges.end()) return 0;
    return found->second - (charged_by_this_owner.contains(sequence) ? 1 : 0);
}

void Standing::charge(Sequence sequence) {
    if (charged_by_this_owner.insert(sequence).second) ++position.charges[sequence];
}

void Standing::clear_charges(Sequence sequence) {
    position.charges.erase(sequence);
    charged_by_this_owner.erase(sequence);
}

void Standing::refund(Sequence sequence) {
    if (charged_by_this_owner.erase(sequence) == 0) return;
    if (--position.charges[sequence] == 0) position.charges.erase(sequence);
}

}  // namespace streamfile::detail
