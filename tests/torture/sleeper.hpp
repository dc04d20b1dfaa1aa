#pragma once

#include "engine/share/registration.hpp"
#include "tests/torture/fake_machine.hpp"
#include "tests/torture/model.hpp"

namespace streamfile::testing {

/// A simulated process that sleeps on one key, and checks that it is never left asleep while that
/// key has new records. It meets no faults.
class Sleeper {
public:
    Sleeper(FakeMachine& machine, detail::Environment environment);

    /// Looks at the file, and reports to the model if a wake-up was lost since the last call.
    void check(Model& model);
    /// How often the file has grown without the sleeper having to wake.
    [[nodiscard]] std::uint64_t sleeps() const { return sleeps_; }

private:
    Result<void> try_check(Model& model);

    FakeMachine& machine_;
    detail::Environment environment_;
    std::shared_ptr<FakeProcess> process_;
    std::unique_ptr<detail::Registration> registration_;
    /// The key's next sequence, and the end of the log, at the last look.
    Sequence next_ = 0;
    detail::Offset end_{};
    std::uint64_t sleeps_ = 0;
};

}  // namespace streamfile::testing
