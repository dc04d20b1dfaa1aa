#include <streamfile/broker.hpp>

#include "format/errors/assert.hpp"
#include "runtime/dispatch/caller.hpp"

namespace streamfile::detail {

void DecodedBatch::accept(Context context) {
    accepted_.push_back(std::move(context));
    outcomes_.emplace_back();
}

void DecodedBatch::refuse(std::string reason) {
    outcomes_.emplace_back(Outcome::Kind::undecodable, std::move(reason));
}

Outcomes DecodedBatch::finish(const std::function<Outcomes()>& call) {
    if (accepted_.empty()) return std::move(outcomes_);
    std::vector<Outcome> answers = expand_outcomes(call(), accepted_.size());
    auto answer = answers.begin();
    for (Outcome& outcome : outcomes_) {
        if (outcome.kind() != Outcome::Kind::undecodable) outcome = std::move(*answer++);
    }
    SF_ASSERT(answer == answers.end());
    return std::move(outcomes_);
}

}  // namespace streamfile::detail
