#include "engine/read/block_walk.hpp"

#include "tests/support/engine_fixture.hpp"

namespace streamfile::testing {
namespace {

class WalkingBlocks : public Engine {
protected:
    /// Calls `commit`, and returns where its frames lie.
    detail::Extent extent_of(const std::function<void()>& commit) {
        const detail::Offset begin = live->current()->end();
        commit();
        return {begin, live->current()->end()};
    }

    /// Returns the keys of the blocks up to the end, with "hole" for each hole.
    static Lines steps(detail::BlockWalk& walk) {
        using Step = detail::BlockWalk::Step;
        Lines found;
        for (Step step{}; (step = must(walk.next())) != Step::end;) {
            found.emplace_back(step == Step::hole ? "hole" : walk.block().key);
        }
        return found;
    }

    Store store = open_without_threads();
    std::shared_ptr<detail::LiveLog> live = must(detail::Access::handle(store).live());
};

INSTANTIATE_TEST_SUITE_P(On, WalkingBlocks, ::testing::Values(IoPath::plain));

TEST_P(WalkingBlocks, ReportsOnlyTheHolesThatHeldRecords) {
    must(store.append("a", "x"));
    detail::BlockWalk walk{live, {}};
    walk.move_to_end();
    const auto of_value = extent_of([&] { must(store.set("value", noise(1, 9000))); });
    must(store.append("b", noise(2, 9000)));
    const auto of_record = extent_of([&] { must(store.append("lost", noise(3, 9000))); });
    must(store.append("c", noise(4, 9000)));
    for (const detail::Extent hole : {of_value, of_record}) {
        must(must(detail::system_disk()->open(path, {}))
                 ->write(hole.begin, std::string(hole.size(), '\0')));
    }
    EXPECT_EQ(steps(walk), (Lines{"b", "hole", "c"}));
}

}  // namespace
}  // namespace streamfile::testing
