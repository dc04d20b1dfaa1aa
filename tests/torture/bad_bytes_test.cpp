#include "engine/inspect/frames.hpp"
#include "engine/io/memory_disk.hpp"
#include "engine/io/paused_clock.hpp"
#include "format/file/file_header.hpp"
#include "tests/support/engine_fixture.hpp"

#include <fmt/format.h>
#include <set>

namespace streamfile::testing {
namespace {

using Name = std::pair<std::string, Sequence>;

/// A closed file with several keys, commits that span them, headers, zstd, stored state, and a
/// chain of checkpoints with an index of several levels.
class BadBytes : public ::testing::Test {
protected:
    void SetUp() override {
        const auto disk = detail::memory_disk();
        for (int round = 0; round < 5; ++round) {
            Store store = must(detail::Handle::open("f", {.compression = Compression::zstd},
                                                    {disk, clock, false}));
            for (const std::string_view keys : {"abca", "c", "bb"}) {
                Batch batch;
                for (const char key : keys) {
                    const std::size_t number = 10 * round + batch.size();
                    batch.add(std::string(1, key),
                              key == 'c' ? std::string(300 + number, 'c') : noise(number, 20),
                              key == 'a' ? Headers{{"n", std::to_string(number)}} : Headers{});
                }
                must(store.commit(batch));
                clock->sleep_until(clock->now() + std::chrono::milliseconds{1});
            }
            pin(store, "a", "reader", 1 + round);
        }
        const auto file = must(disk->open("f", {}));
        sound.resize(to_bytes(must(file->size()).end));
        must(file->read({}, sound, detail::ReadFrom::anywhere));
        const Store store = must(open(sound));
        Reader reader = must(store.read_all());
        while (const auto record = must(reader.next()))
            records[name_of(*record)] = text_of(*record);
        must(detail::for_each_frame(store, [&](const detail::FrameInfo& frame) {
            frames.push_back(frame);
            return true;
        }));
    }

    Result<Store> open(std::string_view bytes) const {
        const auto disk = detail::memory_disk();
        must(disk->create("f", bytes));
        return detail::Handle::open("f", {}, {disk, clock, false});
    }

    static Name name_of(const Record& record) { return {std::string{record.key}, record.sequence}; }
    static std::string text_of(const Record& record) {
        return fmt::format("{} {} {}", record.timestamp.time_since_epoch().count(),
                           record.headers.find("n").value_or(""), record.payload);
    }

    /// Returns the records of all frames that overlap this range of bytes.
    [[nodiscard]] std::set<Name> within(std::uint64_t begin, std::uint64_t end) const {
        std::set<Name> names;
        for (const detail::FrameInfo& frame : frames) {
            if (frame.offset_bytes >= end || frame.offset_bytes + frame.size_bytes <= begin)
                continue;
            for (const detail::BlockInfo& block : frame.blocks) {
                for (Sequence index = 0; index < block.count; ++index) {
                    names.emplace(block.key, block.first + index);
                }
            }
        }
        return names;
    }

    /// Expects each record of `keys` either to be read intact, or to be in `at_risk` and be
    /// reported as lost. Each character of `keys` is the name of one key.
    void check(Result<Reader> opened, std::string_view keys, const std::set<Name>& at_risk) const {
        Reader reader = must(std::move(opened));
        std::set<Name> missing;
        for (const auto& [name, text] : records) {
            if (keys.find(name.first) != keys.npos) missing.insert(name);
        }
        std::vector<Loss> losses;
        for (Result<std::optional<Record>> next; !(next = reader.next()) || *next;) {
            if (next) {
                ASSERT_EQ(missing.erase(name_of(**next)), 1);
                ASSERT_EQ(text_of(**next), records.at(name_of(**next)));
            } else {
                ASSERT_EQ(next.error().code, ErrorCode::damaged);
                losses.push_back(reader.loss());
            }
        }
        for (const Name& name : missing) {
            const auto names_it = [&](const Loss& loss) {
                return loss.key.empty() || (loss.key == name.first && loss.first <= name.second &&
                                            name.second <= loss.last);
            };
            ASSERT_TRUE(at_risk.contains(name) && std::ranges::any_of(losses, names_it))
                << name.first << " " << name.second;
        }
    }

    /// Checks a scan and a read of each key. Then checks that an append reuses no sequence.
    void check(Store store, const std::set<Name>& at_risk) const {
        check(store.read_all(), "abc", at_risk);
        for (const std::string key : {"a", "b", "c"}) check(store.read(key), key, at_risk);
        const Sequence next = must(store.append("a", "more")).sequence;
        ASSERT_FALSE(records.contains({"a", next}));
        ASSERT_EQ(drain(store.read("a")).back(), fmt::format("a {} more", next));
    }

    std::shared_ptr<detail::Clock> clock = std::make_shared<detail::PausedClock>();
    std::string sound;
    std::map<Name, std::string> records;
    std::vector<detail::FrameInfo> frames;
};

TEST_F(BadBytes, AFlipOfAnyByteCostsAtMostItsFrameAndIsReported) {
    ASSERT_EQ(records.size(), 35);
    for (std::size_t at = 0; at < sound.size() && !HasFailure(); ++at) {
        SCOPED_TRACE(at);
        std::string flipped = sound;
        flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
        const Store store = must(open(flipped));
        if (at >= to_bytes(detail::first_frame_offset)) {
            ASSERT_FALSE(must(verify(store)).damage.empty());
        }
        check(store, within(at, at + 1));
    }
}

TEST_F(BadBytes, ACutAtAnyLengthCostsOnlyWhatLayBehindItAndIsReported) {
    for (std::size_t size = 0; size < sound.size() && !HasFailure(); ++size) {
        SCOPED_TRACE(size);
        const Result<Store> store = open(sound.substr(0, size));
        if (!store) {
            ASSERT_LT(size, to_bytes(detail::first_frame_offset));
            ASSERT_EQ(store.error().code, size == 0 ? ErrorCode::empty_file : ErrorCode::damaged);
            continue;
        }
        ASSERT_FALSE(must(verify(*store)).damage.empty());
        check(*store, within(size, sound.size()));
    }
}

}  // namespace
}  // namespace streamfile::testing
