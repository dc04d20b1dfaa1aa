#include <streamfile/maintenance.hpp>

#include "engine/io/memory_disk.hpp"
#include "tests/support/catalog_fixture.hpp"

#include <set>

namespace streamfile::testing {
namespace {

/// A closed file whose keys and values lie in several sorted runs, which overlap.
class BadPages : public ::testing::Test {
protected:
    static constexpr std::size_t key_count = 12;

    void SetUp() override {
        environment.disk = detail::memory_disk();
        Store store = must(detail::Handle::open("f", {}, environment));
        for (std::size_t round = 0; round < 2 * key_count; ++round) {
            const std::string key = numbered_key(round % key_count);
            Batch batch;
            batch.add(key, "x");
            batch.set(key, values[key] = fmt::format("value {}", round));
            must(store.commit(batch));
        }
        must(store.close());
        ASSERT_GE(runs_of(store).size(), 2U);
        const auto file = must(environment.disk->open("f", {}));
        sound.resize(to_bytes(must(file->size()).end));
        must(file->read({}, sound, detail::ReadFrom::anywhere));
    }

    Store open(std::string_view bytes) {
        environment.disk = detail::memory_disk();
        must(environment.disk->create("f", bytes));
        return must(detail::Handle::open("f", {}, environment));
    }

    /// Expects each value and each key to be right or to be reported as damaged. Returns how many
    /// are the latter.
    std::size_t count_lost(Store& store) const {
        std::size_t lost = 0;
        for (const auto& [key, value] : values) {
            const auto found = store.get(key);
            EXPECT_TRUE(found ? *found == value : found.error().code == ErrorCode::damaged) << key;
            const Lines lines = drain(store.read(key));
            const bool is_whole = lines == Lines{key + " 1 x", key + " 2 x"};
            EXPECT_TRUE(is_whole || std::ranges::any_of(lines, [](const std::string& line) {
                            return line.starts_with("lost");
                        }));
            lost += (found ? 0 : 1) + (is_whole ? 0 : 1);
        }
        auto cursor = must(store.scan());
        for (Result<std::optional<NamedValue>> next; !(next = cursor.next()) || *next;) {
            EXPECT_TRUE(next ? (*next)->value == values.at((*next)->name)
                             : next.error().code == ErrorCode::damaged);
        }
        return lost;
    }

    void expect_no_sequence_twice(Store& store) const {
        for (const auto& value : values) {
            const auto appended = store.append(value.first, "more");
            EXPECT_TRUE(appended ? appended->sequence > 2
                                 : appended.error().code == ErrorCode::damaged);
        }
    }

    detail::Environment environment{nullptr,
                                    std::make_shared<detail::PausedClock>(),
                                    false,
                                    {.spill_names = 16, .page_bytes = 100}};
    std::string sound;
    Values values;
};

TEST_F(BadPages, AFlipOfAnyByteCostsAtMostTheNamesOfOnePageAndIsReported) {
    std::size_t costly_flips = 0;
    for (std::size_t at = to_bytes(detail::first_frame_offset); at < sound.size(); ++at) {
        SCOPED_TRACE(at);
        std::string flipped = sound;
        flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
        Store store = open(flipped);
        ASSERT_FALSE(must(verify(store)).damage.empty());
        // Most bytes are the zeros before the second copy of an inner page, which nothing reads.
        if (sound.compare(at - 8, 16, std::string(16, '\0')) == 0) continue;
        const std::size_t lost = count_lost(store);
        ASSERT_LE(lost, 8U);
        costly_flips += lost > 0 ? 1 : 0;
        if (lost > 0) {
            must(repair(store, "copy"));
            Store copy = must(detail::Handle::open("copy", {}, environment));
            EXPECT_EQ(must(verify(copy)).damage, Lines{});
            expect_no_sequence_twice(copy);
        }
        expect_no_sequence_twice(store);
        ASSERT_FALSE(HasFailure());
    }
    EXPECT_GT(costly_flips, 500U);
}

}  // namespace
}  // namespace streamfile::testing
