#include "engine/io/memory_disk.hpp"
#include "engine/io/paused_clock.hpp"
#include "format/try.hpp"
#include "runtime/test_run.hpp"
#include "tests/runtime/runtime_test.hpp"

namespace streamfile::testing::runtime {
namespace {

using namespace detail;

struct Faults {
    bool is_full = false;
    bool sync_fails = false;
};

class FailingFile final : public File {
public:
    FailingFile(std::shared_ptr<File> file, const Faults& faults)
        : file_(std::move(file)), faults_(faults) {}

    Result<void> write(Offset offset, std::string_view bytes) override {
        if (faults_.is_full) return fail(ErrorCode::no_space, "the disk is full");
        return file_->write(offset, bytes);
    }
    Result<void> sync() override {
        if (faults_.sync_fails) return fail(ErrorCode::io, "the sync failed");
        return {};
    }

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override {
        return file_->read(offset, into, from);
    }
    Result<FileSize> size() override { return file_->size(); }
    Result<void> truncate(Offset end) override { return file_->truncate(end); }
    void allocate(Extent /*extent*/) override {}
    Result<bool> try_lock() override { return true; }
    Result<void> unlock() override { return {}; }
    Result<void> want_lock(bool /*wanted*/) override { return {}; }
    Result<bool> lock_wanted() override { return false; }
    std::unique_ptr<IoQueue> queue() override { return nullptr; }
    Result<std::unique_ptr<Watch>> watch() override { return file_->watch(); }
    void announce() override {}

private:
    std::shared_ptr<File> file_;
    const Faults& faults_;
};

class FailingDisk final : public Disk {
public:
    Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                       const Options& options) override {
        return std::make_shared<FailingFile>(SF_TRY(disk_->open(path, options)), faults);
    }
    Result<void> create(const std::filesystem::path& path, std::string_view bytes) override {
        return disk_->create(path, bytes);
    }
    Result<void> sync_directory_of(const std::filesystem::path& /*path*/) override { return {}; }
    Result<std::uint64_t> random() override { return disk_->random(); }

    Faults faults;

private:
    std::shared_ptr<Disk> disk_ = memory_disk();
};

/// A service that forwards `in` to `out`, and reads `out`.
class OnAFailingDisk : public RuntimeTest {
protected:
    void SetUp() override {
        const auto forward = [](const Record& record, Context& context) {
            context.publish("out", record.payload);
            return ack();
        };
        file.subscribe("in", forward);
        file.subscribe("out", note());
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
    EXPECT_THAT(log.lines(), ElementsAre(HasSubstr("paused"), HasSubstr("work again")));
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
