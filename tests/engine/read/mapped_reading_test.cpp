#include <streamfile/maintenance.hpp>

#include "engine/io/descriptor.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <fstream>

namespace streamfile::testing {
namespace {

using detail::mib;

class MappedReading : public Engine {
protected:
    static constexpr std::size_t record_bytes = 4096;
    static constexpr Sequence record_count = 10 * 1024;

    /// Writes 40 MiB to the key "k", and leaves them in the page cache.
    void fill_file() {
        Store store = open({.durability = Durability::written});
        append_noise(store, "k", record_count, record_bytes, 64);
        must(store.close());
        std::ifstream{path}.ignore(std::numeric_limits<std::streamsize>::max());
    }

    Store open_mapped() { return open({.read_only = true, .mapped = true}); }

    /// Reads far enough to be in the map, and returns a record that lies there.
    static Record read_into_map(Reader& reader) {
        while (true) {
            const Record record = must(reader.next()).value();
            if (record.sequence == 500) return record;
        }
    }
};

INSTANTIATE_TEST_SUITE_P(On, MappedReading, ::testing::Values(IoPath::io_uring));

TEST_P(MappedReading, AWarmScanCopiesLittle) {
    fill_file();
    disk->read_bytes = 0;
    EXPECT_EQ(check_noise(open_mapped().read_all(), record_bytes), record_count);
    EXPECT_EQ(check_noise(open_mapped().read("k"), record_bytes), record_count);
    EXPECT_LT(disk->read_bytes, 4 * mib);
}

TEST_P(MappedReading, AFileOfFormat1IsNotMapped) {
    tuning.format = detail::Format::one;
    fill_file();
    disk->read_bytes = 0;
    EXPECT_EQ(check_noise(open_mapped().read("k"), record_bytes), record_count);
    EXPECT_GT(disk->read_bytes, 40 * mib);
}

TEST_P(MappedReading, DamageIsReportedAsWithoutTheMap) {
    fill_file();
    flip(20 * mib + 100'000);
    std::ifstream{path}.ignore(std::numeric_limits<std::streamsize>::max());
    const Lines mapped = drain(open_mapped().read("k"));
    EXPECT_THAT(mapped, ::testing::Contains(::testing::StartsWith("lost k ")));
    EXPECT_TRUE(mapped == drain(open().read("k")));
}

TEST_P(MappedReading, APurgeLeavesTheRecordInHandAndFreesItOnceTheReaderHasMovedOn) {
    fill_file();
    // The reader and the purge share a handle, which must not exempt one from the other's locks.
    Store store = open({.mapped = true});
    Reader reader = must(store.read("k"));
    const Record record = read_into_map(reader);
    must(purge(store, "k"));
    EXPECT_TRUE(record.payload == noise(record.sequence, record_bytes));
    EXPECT_GT(disk_bytes(), 8 * mib);
    EXPECT_LT(disk_bytes(), 12 * mib);

    // What is held costs later sweeps no checkpoints, which would use up a full disk.
    const auto size_bytes = std::filesystem::file_size(path);
    for (int left = 5; left > 0; --left) must(purge(store, "k"));
    EXPECT_EQ(std::filesystem::file_size(path), size_bytes);

    EXPECT_THAT(drain(reader).back(), ::testing::StartsWith("freed k "));
    must(purge(store, "k"));
    EXPECT_LT(disk_bytes(), 4 * mib);
}

TEST_P(MappedReading, ACompactionLeavesTheRecordInHandAndFreesTheRestOfTheOldFile) {
    fill_file();
    const detail::Descriptor old = detail::Descriptor::open(path, O_RDONLY);
    Reader reader = must(open_mapped().read("k"));
    const Record record = read_into_map(reader);
    Store store = open();
    must(compact(store));
    EXPECT_TRUE(record.payload == noise(record.sequence, record_bytes));
    struct stat status{};
    ASSERT_EQ(fstat(old.get(), &status), 0);
    EXPECT_LT(status.st_blocks * 512, 9 << 20);
    EXPECT_EQ(check_noise(std::move(reader), record_bytes, record.sequence + 1), record_count);
}

TEST_P(MappedReading, AReaderAtTheEndHoldsNothing) {
    fill_file();
    Reader reader = must(open_mapped().read("k"));
    while (must(reader.next())) continue;
    Store store = open();
    must(purge(store, "k"));
    EXPECT_LT(disk_bytes(), 4 * mib);
}

TEST_P(MappedReading, AForkedChildCanUseTheRecordInHand) {
    fill_file();
    Reader reader = must(open_mapped().read("k"));
    const Record record = read_into_map(reader);
    EXPECT_TRUE(
        Fork{[&] { return record.payload == noise(record.sequence, record_bytes); }}.succeeds());
}

}  // namespace
}  // namespace streamfile::testing
