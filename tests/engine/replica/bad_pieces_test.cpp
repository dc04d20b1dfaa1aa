#include "engine/replica/restore.hpp"
#include "format/text/time_text.hpp"
#include "tests/support/replica_fixture.hpp"

namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// A replica with a snapshot of several pieces, and then a piece for each letter from `b` on.
class BadPieces : public Replica {
protected:
    void SetUp() override {
        tuning.piece_bytes = 300;
        store_ = open();
        append_noise(*store_, "noise", 2, 300);
        for (const char* payload : {"a", "b", "c", "d"}) add(payload);
    }
    void add(std::string_view payload) {
        times.push_back(append(*store_, payload));
        ship();
    }

    /// Checks that a restore names the piece, and that the moment it offers gives `payloads`.
    void expect_named(const fs::path& piece, std::string_view how, std::string_view payloads,
                      std::optional<Timestamp> at = {}) {
        const Result<Restored> refused = try_restore(at);
        ASSERT_EQ(code_of(refused), ErrorCode::damaged);
        const std::string& message = refused.error().message;
        EXPECT_THAT(message, HasSubstr(piece.native() + " is " + std::string{how}));
        if (payloads.empty()) {
            EXPECT_THAT(message, HasSubstr("no earlier moment"));
        } else {
            EXPECT_EQ(
                restored(must(detail::parse_timestamp(message.substr(message.rfind(' ') + 1)))),
                payloads);
        }
        EXPECT_FALSE(exists(directory / "copy.ss.streamfile-tmp"));
    }

    /// Calls `spoil` for each piece, with what can be restored without it.
    void for_each_piece(const std::function<void(const fs::path&, std::string_view)>& spoil) {
        const std::vector pieces = pieces_in(place);
        ASSERT_EQ(pieces.size(), 6);
        for (std::size_t index = 0; index < pieces.size(); ++index) {
            SCOPED_TRACE(index);
            const std::string bytes = read_file(pieces[index]);
            spoil(pieces[index], std::string_view{"abcd", std::max<std::size_t>(index, 2) - 2});
            write_file(pieces[index], bytes);
        }
        EXPECT_EQ(restored(), "abcd");
    }

    std::vector<Timestamp> times;
    std::optional<Store> store_;
};
INSTANTIATE_TEST_SUITE_P(On, BadPieces, ::testing::Values(IoPath::io_uring));

TEST_P(BadPieces, OneThatIsRemovedIsNamed) {
    for_each_piece([&](const fs::path& piece, std::string_view left) {
        fs::remove(piece);
        expect_named(piece, "missing", left);
        expect_named(piece, "missing", left, times[left.size()]);
        const Restorable listed = must(restorable(place));
        EXPECT_THAT(listed.damage, ElementsAre(HasSubstr(piece.native())));
        EXPECT_EQ(listed.spans.empty() ? "" : restored(listed.spans.back().last), left);
    });
}

TEST_P(BadPieces, OneThatIsCutOrHasGrownIsNamed) {
    for_each_piece([&](const fs::path& piece, std::string_view left) {
        const std::uintmax_t size = file_size(piece);
        for (const std::uintmax_t wrong : {size + 1, size - 1, size / 2, std::uintmax_t{0}}) {
            resize_file(piece, wrong);
            expect_named(piece, "cut", left);
            EXPECT_THAT(must(restorable(place)).damage, ElementsAre(HasSubstr(piece.native())));
        }
    });
}

TEST_P(BadPieces, OneWithAFlipInAnyByteIsNamed) {
    for_each_piece([&](const fs::path& piece, std::string_view left) {
        const std::string bytes = read_file(piece);
        for (std::size_t at = 0; at < bytes.size() && !HasFailure(); ++at) {
            std::string flipped = bytes;
            flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
            write_file(piece, flipped);
            EXPECT_THAT(try_restore().error().message, HasSubstr(piece.native() + " is changed"));
        }
        expect_named(piece, "changed", left);
    });
}

TEST_P(BadPieces, OneThatHasTheBytesOfAnotherIsNamed) {
    const std::vector pieces = pieces_in(place);
    ASSERT_EQ(file_size(pieces[4]), file_size(pieces[5]));
    write_file(pieces[5], read_file(pieces[4]));
    expect_named(pieces[5], "changed", "abc");
}

TEST_P(BadPieces, AnEarlierGenerationIsOfferedForOneThatIsGone) {
    must(compact(*store_));
    add("e");
    const fs::path last = pieces_in(place).back();
    fs::remove_all(last.parent_path());
    expect_named(last, "missing", "abcd");
}

TEST_P(BadPieces, OneThatAnotherGenerationRepeatsIsNamedAndDoneWithout) {
    tuning.generation_slack_bytes = 0;
    ship();
    ASSERT_EQ(generations(), 2);
    const fs::path last = pieces_in(place).back();
    const std::string bytes = read_file(last);
    for (const std::string& spoilt : {bytes.substr(1) + "x", bytes.substr(1)}) {
        write_file(last, spoilt);
        EXPECT_THAT(must(try_restore()).damage, ElementsAre(HasSubstr(last.native())));
        EXPECT_EQ(restored(), "abcd");
        EXPECT_EQ(restored(times.back()), "abcd");
    }
}

TEST_P(BadPieces, OneOfASecondReplicatorIsDoneWithout) {
    // Each of two replicators ships `e` and `f` without having seen the pieces of the other.
    const fs::path other = directory / "other";
    fs::copy(place, other, fs::copy_options::recursive);
    add("e");
    add("f");
    const std::vector own = pieces_in(place);
    must(replicate(path, other, {.once = true}));
    fs::copy(other, place, fs::copy_options::recursive | fs::copy_options::skip_existing);
    fs::remove(own[own.size() - 2]);
    EXPECT_EQ(restored(times[4]), "abcde");
    EXPECT_EQ(restored(), "abcdef");
}

TEST_P(BadPieces, OneOfAMuchLaterSnapshotIsNotInTheWay) {
    tuning.frame_bytes = 300;
    store_ = open();
    for (const char* payload : {"e", "f"}) {
        must(compact(*store_));
        add(payload);
    }
    const std::vector pieces = pieces_in(place);
    fs::remove(pieces[pieces.size() - 2]);
    ASSERT_EQ(code_of(try_restore()), ErrorCode::damaged);
    EXPECT_EQ(restored(times[3]), "abcd");
}

TEST_P(BadPieces, OneThatCannotBeReadIsNamed) {
    must(store_->close());
    disk->fail(TappedDisk::Call::read, EIO);
    EXPECT_THAT(detail::restore_replica(*detail::folder_place(place), copy, {}, {.disk = disk})
                    .error()
                    .message,
                HasSubstr(pieces_in(place).front().native() + " is unreadable"));
}

TEST_P(BadPieces, OneThatArrivesDuringTheListingIsNoDamage) {
    const std::string head = read_file(place / "head");
    add("e");
    const fs::path unseen = pieces_in(place).back();
    add("f");
    write_file(place / "head", head);
    fs::remove(unseen);
    EXPECT_EQ(restored(), "abcd");
    EXPECT_THAT(must(restorable(place)).damage, IsEmpty());
}

TEST_P(BadPieces, AReplicatorMakesUpForOneThatIsMissing) {
    for (const std::size_t from_end : {1, 2}) {
        const std::vector pieces = pieces_in(place);
        fs::remove(pieces[pieces.size() - from_end]);
        ship();
        EXPECT_THAT(log.lines(), Contains(HasSubstr(pieces[pieces.size() - from_end].native())));
        EXPECT_EQ(restored(), "abcd");
    }
}

TEST_P(BadPieces, AnUploadThatWasNotFinishedIsNoDamage) {
    const std::string head = read_file(place / "head");
    add("e");
    write_file(place / "head", head);
    resize_file(pieces_in(place).back(), 10);
    EXPECT_EQ(restored(), "abcd");
    add("f");
    EXPECT_EQ(restored(), "abcdef");
    EXPECT_THAT(must(restorable(place)).damage, IsEmpty());
    EXPECT_EQ(generations(), 1);
}

TEST_P(BadPieces, ABadHeadIsNamedAndCostsNothing) {
    std::string head = read_file(place / "head");
    head[20] ^= 1;
    write_file(place / "head", head);
    EXPECT_THAT(must(try_restore()).damage, ElementsAre(HasSubstr("head is damaged")));
    fs::remove(place / "head");
    EXPECT_THAT(must(try_restore()).warnings, ElementsAre(HasSubstr("head is missing")));
    EXPECT_EQ(restored(), "abcd");
    ship();
    EXPECT_THAT(must(try_restore()).warnings, IsEmpty());
}

TEST_P(BadPieces, APlaceWithALaterLayoutIsNeitherReadNorWritten) {
    write_file(place / "layout-2", "");
    write_file(place / "head", "in another form");
    EXPECT_EQ(code_of(try_restore()), ErrorCode::newer_format);
    EXPECT_EQ(code_of(try_ship()), ErrorCode::newer_format);
    EXPECT_EQ(read_file(place / "head"), "in another form");
}

TEST_P(BadPieces, ARunningReplicatorEndsWhenThePlaceGetsALaterLayout) {
    tuning.generation_handover = std::chrono::milliseconds{3};
    Store store = open();
    RunningReplicator replicator{
        path, place, {.interval = std::chrono::milliseconds{1}}, {.tuning = tuning}};
    eventually([&] { return replicator.reports > 0; });
    write_file(place / "layout-2", "");
    eventually([&] {
        append(store, "more");
        return replicator.has_ended.load();
    });
    EXPECT_EQ(code_of(replicator.stop()), ErrorCode::newer_format);
}

}  // namespace
}  // namespace streamfile::testing
