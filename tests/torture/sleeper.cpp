#include "tests/torture/sleeper.hpp"

#include "engine/log/log.hpp"
#include "engine/log/lookup.hpp"
#include "format/errors/try.hpp"
#include "tests/torture/actor.hpp"

namespace streamfile::testing {

Sleeper::Sleeper(FakeMachine& machine, detail::Environment environment)
    : machine_(machine), environment_(std::move(environment)) {}

void Sleeper::check(Model& model) {
    // A failed sync may hide frames from one look and show them to the next.
    if (model.has_failed_sync()) return;
    const Result<void> checked = try_check(model);
    if (!checked && checked.error().code != ErrorCode::not_found) {
        model.violate("the sleeper cannot read the file: " + checked.error().message);
    }
}

Result<void> Sleeper::try_check(Model& model) {
    using namespace detail;
    constexpr std::string_view key = "plain";
    if (!process_ || !process_->is_alive()) {
        registration_.reset();
        environment_.disk = process_ = machine_.start_process();
    }
    const auto log = SF_TRY(Log::open(simulated_file, {.read_only = true}, environment_));
    const Sequence next = SF_TRY(find_key(*log, key)).next;
    if (registration_ && registration_->is_armed() &&
        SF_TRY(ends_as_announced(registration_->page(), log->file()))) {
        if (next != next_) model.violate("a follower has slept through a record of its key");
        sleeps_ += log->end() != end_ ? 1 : 0;
    }
    if (!registration_ || !registration_->page().memory().is_current()) {
        registration_.reset();
        auto memory = SF_TRY(process_->share(simulated_file, sizeof(SharedPage::Layout), true));
        if (!memory) return {};
        registration_ = SF_TRY(Registration::make(std::make_shared<SharedPage>(std::move(memory))));
        registration_->add(Topics{key_topic(key)});
    }
    registration_->arm();
    next_ = next;
    end_ = log->end();
    return {};
}

}  // namespace streamfile::testing
