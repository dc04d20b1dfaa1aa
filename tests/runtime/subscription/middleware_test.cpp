#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using Layers = PausedTest;

TEST_F(Layers, RunFromTheAppsFirstToTheSubscriptionsLastAndMayAnswerThemselves) {
    const auto named = [&](const std::string& name) {
        return [&, name](Context& context, const Handler& next) {
            seen.add(name);
            return context.record().payload == name ? drop() : next(context);
        };
    };
    file.subscribe("in", note()).use(named("inner"));
    app.use(named("outer")).use(named("middle"));
    app.use_batch([&](std::span<Context> contexts, const BatchHandler& next) {
        seen.add("batch of " + std::to_string(contexts.size()));
        return next(contexts);
    });
    file.subscribe_batch("many", [](std::span<const Record>) { return ack(); });
    publish("in", {"a", "outer"});
    publish("many", {"x", "y"});
    EXPECT_THAT(seen.lines(), ElementsAre("outer", "middle", "inner", "a", "outer", "batch of 2"));
    EXPECT_THAT(test->outcomes("in"), ElementsAre(ack(), drop()));
}

}  // namespace
}  // namespace streamfile::testing::runtime
