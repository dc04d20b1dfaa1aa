#pragma once

#include "runtime/delivery/delivery.hpp"

#include <string>
#include <vector>

namespace streamfile::detail {

/// The sequences of a lane's parked messages, in the order in which they were read. They ascend,
/// except for messages that have waited. A run of them takes a few bytes.
class ParkedList {
public:
    [[nodiscard]] bool empty() const { return front_.empty(); }
    /// The first run. The list must not be empty.
    [[nodiscard]] Sequences front() const { return front_.back(); }

    /// Adds sequences at the end of the list.
    void push_back(Sequences sequences);
    /// Adds a sequence that was taken from the front.
    void put_back(Sequence sequence);
    /// Removes the sequences of the first run that are below `end`.
    void pop_until(Sequence end);

private:
    /// The first runs, last one first. Only an empty list has none.
    std::vector<Sequences> front_;
    /// The next runs, from `middle_start_` on. Each is two varints: how far it starts after the end
    /// of the one before, and its length.
    std::string middle_;
    std::size_t middle_start_ = 0;
    /// The ends of the last runs that were decoded from `middle_`, and encoded into it.
    Sequence decoded_end_ = 0;
    Sequence encoded_end_ = 0;
    /// The last run, which can still grow. It may be empty.
    Sequences back_;
};

}  // namespace streamfile::detail
