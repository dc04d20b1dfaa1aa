#pragma once

#include <streamfile/app.hpp>

#include "engine/io/clock.hpp"
#include "tests/torture/dice.hpp"
#include "tests/torture/model.hpp"

#include <map>

namespace streamfile::testing {

/// The simulation's subscription to a pattern, with retries in order and a timeout. It answers at
/// random, and checks each delivery against what it has answered before. `Model` checks what is
/// left in the file.
class OrderedService {
public:
    OrderedService(Model& model, Dice& dice, detail::Clock& clock)
        : model_(model), dice_(dice), clock_(clock) {}

    /// `is_alive` says whether the process still counts.
    void subscribe(FileBroker& file, std::function<bool()> is_alive);
    void settle_some_tokens();
    /// Call this once the app has stopped. If its answers may have been lost, they are forgotten.
    void note_stop(bool are_answers_stored);
    /// From now on it answers at once, and in time.
    void behave() { behaves_ = true; }

private:
    /// The last delivery in a lane.
    struct Last {
        std::string payload;
        std::uint32_t attempt = 0;
        /// Whether the same message must come next, and not before `not_before`.
        bool comes_again = false;
        bool is_answered = false;
        detail::Instant not_before;
    };

    Outcome handle(Context& context);
    Outcomes handle_batch(std::span<Context> contexts);
    void check_delivery(const Context& context);
    Outcome answer(Context& context);
    /// Acks with an output that nobody wrote. The runtime must discard it.
    static Outcome answer_in_vain(Context& context);

    Model& model_;
    Dice& dice_;
    detail::Clock& clock_;
    std::function<bool()> is_alive_;
    /// `Model::ordered_starts` as of this service's own start.
    std::uint64_t start_ = 0;
    bool behaves_ = false;
    std::map<std::string, Last> lanes_;
    /// Each with the time at which it was taken.
    std::vector<std::pair<Token, detail::Instant>> tokens_;
};

}  // namespace streamfile::testing
