#include "engine/share/lock_queue.hpp"

#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

/// Returns the word of the first writer in the queue for which `is_wanted` holds, or null.
template <class IsWanted>
const SharedPage::Word* find_waiting(const SharedPage& page, const IsWanted& is_wanted) {
    auto& places = page.layout().places;
    // The places are a ring, so the one that the next ticket gets is the oldest.
    const std::size_t oldest = page.layout().next_ticket;
    for (std::size_t index = oldest; index < oldest + places.size(); ++index) {
        SharedPage::Word& place = places[index % places.size()];
        if (place != 0 && is_wanted(place)) return &place;
    }
    return nullptr;
}

}  // namespace

std::size_t queue_length(const SharedPage& page) {
    return static_cast<std::size_t>(
        std::ranges::count_if(page.layout().places, [](std::uint32_t word) { return word != 0; }));
}

void call_next_writer(const SharedPage& page) {
    find_waiting(page, [&](SharedPage::Word& place) {
        place = 0;
        return page.memory().wake(place, SharedMemory::all_bits);
    });
}

QueuePlace::QueuePlace(std::shared_ptr<SharedPage> page)
    : page_(std::move(page)), ticket_(page_->layout().next_ticket++) {
    word() = 1;
}

SharedPage::Word& QueuePlace::word() const {
    auto& places = page_->layout().places;
    return places[ticket_ % places.size()];
}

bool QueuePlace::is_first() const {
    return find_waiting(*page_, [](const SharedPage::Word&) { return true; }) == &word();
}

Result<bool> QueuePlace::sleep(Instant deadline) const {
    SF_TRY(page_->memory().sleep(word(), 1, SharedMemory::all_bits, deadline));
    // The word is set again before the lock is tried, so that no release can fall in between.
    return word().exchange(1) == 0;
}

}  // namespace streamfile::detail
