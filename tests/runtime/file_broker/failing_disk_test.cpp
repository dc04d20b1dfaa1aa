#include "engine/io/memory_disk.hpp"
#include "engine/io/paused_clock.hpp"
#include "format/errors/try.hpp"
#include "runtime/testing/test_run.hpp"
#include "tests/support/counting.hpp"
#include "tests/support/forwarding_disk.hpp"
#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using namespace detail;

struct Faults {
    bool is_full = false;
    bool sync_fails = false;
};

class FailingFile final : public ForwardingFile {
public:
    FailingFile(std::shared_ptr<File> file, const Faults& faults)
        : ForwardingFile(std::move(file)), faults_(faults) {}

    Result<void> write(Offset offset, std::string_view bytes) override {
        if (faults_.is_full) return fail(ErrorCode::no_space, "the disk is full");
        return ForwardingFile::write(offset, bytes);
    }
    Result<void> sync() override {
        if (faults_.sync_fails) return fail(ErrorCode::io, "the sync failed");
        return {};
    }

private:
    const Faults& faults_;
};

class FailingDisk final : public ForwardingDisk {
public:
    FailingDisk() : ForwardingDisk(memory_disk()) {}

    Faults faults;

private:
    FilePointer wrap(FilePointer real) override {
        return std::make_shared<FailingFile>(std::move(real), faults);
    }
};

/// A service that forwards `in` to `out`, numbers the messages of `counted` there, and reads `out`.
class OnAFailingDisk : public RuntimeTest {
protected:
    void SetUp() override {
        const auto forward = [](const Record& record, Context& context) {
            context.publish("out", record.payload);
            return ack();
        };
        file.subscribe("in", forward);
        file.subscribe("out", note());
        file.subscribe("counted", [this](const Record& record, Context& context) {
            if (record.payload == "fills the disk") disk->faults.is_full = true;
            context.publish("out", count_up(context));
            return ack();
        });
        must(run.start());
    }

    std::shared_ptr<FailingDisk> disk = std::make_shared<FailingDisk>();
    App app = make_app();
    FileBroker& file = app.broker(FileBroker{"test.ss"});
    TestRun run{app, {{disk, std::make_shared<PausedClock>(), false}, {}, "memory", false}, {}};
};

TEST_F(OnAFailingDisk, DeliveryPausesUntilThereIsRoomAndNothingIsRepeated) {
    for (const std::string& payload : numbers(100)) must(file.publisher().publish("in", payload));
    disk->faults.is_full = true;
    must(run.advance(1min));
    EXPECT_EQ(app.stats().at(0).state, SubscriptionState::paused);
    EXPECT_EQ(error_of(app.health()).code, ErrorCode::no_space);
    EXPECT_LT(app.stats().at(0).handler_calls, 100);
    EXPECT_THAT(seen.lines(), IsEmpty());

    disk->faults.is_full = false;
    must(run.advance(1s));
    EXPECT_TRUE(app.health());
    EXPECT_EQ(seen.lines(), numbers(100));
    EXPECT_EQ(app.stats().at(0).handler_calls, 100);
    EXPECT_THAT(log.lines(), ElementsAre(HasSubstr("paused"), HasSubstr("running again")));
}

TEST_F(OnAFailingDisk, ValuesWaitForRoomWithoutAnotherCallOfTheHandler) {
    for (const char* payload : {"a", "fills the disk", "c"})
        must(file.publisher().publish("counted", payload));
    must(run.advance(1min));
    EXPECT_EQ(app.stats().at(2).state, SubscriptionState::paused);
    EXPECT_EQ(app.stats().at(2).acked, 1);

    disk->faults.is_full = false;
    must(run.advance(2s));
    EXPECT_TRUE(app.health());
    EXPECT_EQ(seen.lines(), numbers(3));
    EXPECT_EQ(app.stats().at(2).handler_calls, 3);
}

TEST_F(OnAFailingDisk, AStopThatCannotCommitSaysSo) {
    must(file.publisher().publish("in", "a"));
    disk->faults.is_full = true;
    must(run.advance(1s));
    EXPECT_EQ(error_of(app.stop()).code, ErrorCode::no_space);
}

TEST_F(OnAFailingDisk, AFailedSyncStopsTheAppAndNothingUnsyncedIsHandled) {
    must(file.publisher().publish("in", "a"));
    disk->faults.sync_fails = true;
    EXPECT_EQ(error_of(run.advance(1s)).code, ErrorCode::outcome_unknown);
    EXPECT_TRUE(app.finished());
    EXPECT_THAT(seen.lines(), IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing::runtime
