#include "runtime/dispatch/parked_list.hpp"

#include "format/bytes/bytes.hpp"
#include "format/errors/assert.hpp"

#include <algorithm>

namespace streamfile::detail {

void ParkedList::push_back(Sequences sequences) {
    if (sequences.first >= sequences.end) return;
    if (front_.empty()) return front_.push_back(sequences);
    const bool has_back = back_.first < back_.end;
    Sequences& last = has_back ? back_ : front_.front();
    if (last.end == sequences.first) {
        last.end = sequences.end;
        return;
    }
    if (has_back) {
        Buffer encoded;
        encoded.varint(zigzag(back_.first - std::exchange(encoded_end_, back_.end)));
        encoded.varint(back_.end - back_.first);
        middle_ += encoded.view();
    }
    back_ = sequences;
}

void ParkedList::put_back(Sequence sequence) {
    const auto below =
        std::ranges::upper_bound(front_, sequence, std::greater{}, &Sequences::first);
    if (below != front_.begin() && std::prev(below)->first == sequence + 1) {
        std::prev(below)->first = sequence;
    } else {
        front_.insert(below, {sequence, sequence + 1});
    }
}

void ParkedList::pop_until(Sequence end) {
    SF_ASSERT(!empty());
    front_.back().first = end;
    if (end < front_.back().end) return;
    front_.pop_back();
    if (!front_.empty()) return;
    if (middle_start_ == middle_.size()) {
        const Sequences last = back_;
        *this = {};
        return push_back(last);
    }
    Parser parser{std::string_view{middle_}.substr(middle_start_)};
    const Sequence first = decoded_end_ + unzigzag(parser.varint());
    decoded_end_ = first + parser.varint();
    front_.push_back({first, decoded_end_});
    middle_start_ = middle_.size() - parser.rest().size();
    if (middle_start_ > middle_.size() / 2) middle_.erase(0, std::exchange(middle_start_, 0));
}

}  // namespace streamfile::detail
