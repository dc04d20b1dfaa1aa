#include "engine/seastreamer/file_reader.hpp"
#include "engine/seastreamer/file_writer.hpp"
#include "tests/support/any_record.hpp"
#include "tests/support/sanitized.hpp"
#include "tests/support/tool_fixture.hpp"
#include "tools/lines/record_formatter.hpp"

#include <streamfile/convert.hpp>
#include <streamfile/maintenance.hpp>

#include <fmt/format.h>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

namespace streamfile::testing {
namespace {

namespace sea = detail::sea;
namespace fs = std::filesystem;
using namespace std::chrono_literals;
using nlohmann::json;
using ::testing::HasSubstr;

struct Read {
    std::string ndjson;
    Words payloads;
    Words damage;
    bool has_torn_tail = false;
};

Read read_all(const std::string& file) {
    Read read;
    std::optional<sea::FileReader> reader = sea::FileReader::open(file).value();
    if (!reader) return read;
    const auto note = [&](const Record& record) {
        tools::append_record(read.ndjson, record, tools::LineFormat::ndjson);
        read.payloads.emplace_back(record.payload);
        return Result<void>{};
    };
    read.damage = reader->for_each(note, {}).value();
    read.has_torn_tail = reader->torn_tail_bytes() > 0;
    return read;
}

std::vector<json> objects(const std::string& ndjson) {
    std::vector<json> parsed;
    std::istringstream lines{ndjson};
    for (std::string line; std::getline(lines, line);) parsed.push_back(json::parse(line));
    return parsed;
}

/// Returns, for each key, the fields of its records that a conversion keeps.
std::map<std::string, std::vector<json>> by_key(const std::string& ndjson) {
    std::map<std::string, std::vector<json>> keys;
    for (json& record : objects(ndjson)) {
        record.erase("sequence");
        keys[record["key"].get<std::string>()].push_back(record);
    }
    return keys;
}

class SeaStreamer : public ToolTest {
protected:
    /// Writes payloads under the keys `a` and `b` in turn, with sequences from 0.
    void write(const Words& payloads, std::uint32_t interval_bytes = 1024, bool ends = true) const {
        write_file(file, "");
        sea::FileWriter writer{detail::system_disk()->open(file, {}).value(), "name", at_second(0),
                               interval_bytes};
        for (std::size_t index = 0; index < payloads.size(); ++index) {
            ASSERT_TRUE(writer.add({index % 2 == 0 ? "a" : "b",
                                    index / 2,
                                    at_second(1),
                                    {},
                                    payloads[index],
                                    "",
                                    ""}));
        }
        ASSERT_TRUE((!ends || writer.add_end_mark(at_second(2))) && writer.finish());
    }

    /// Writes the payloads and an end mark. Returns the offset at which SeaStreamer would append.
    std::size_t write_ended(const Words& payloads, std::uint32_t interval_bytes = 1024) const {
        write(payloads, interval_bytes, false);
        const std::string bytes = read_file(file);
        write(payloads, interval_bytes);
        const std::size_t last_beacon = bytes.size() / interval_bytes * interval_bytes;
        const bool ends_in_beacon =
            last_beacon + sea::decode_beacon(bytes.substr(last_beacon)).size_bytes == bytes.size();
        return ends_in_beacon ? last_beacon : bytes.size();
    }

    /// Writes a message over the bytes at offset `place`, and returns the offset after it. Its
    /// beacons omit the streams that were written earlier, as SeaStreamer's do after it reopens a
    /// file.
    std::size_t overwrite(std::size_t place, std::string_view key, std::string_view payload,
                          std::uint32_t interval_bytes = 1024) const {
        const sea::Label label{std::string{key}, 0, 0, sea::milliseconds_of(at_second(3))};
        std::string message;
        sea::append_message(message, label, payload, sea::crc_of(payload));
        std::string bytes;
        if (place % interval_bytes == 0) sea::append_beacon(bytes, {});
        for (std::size_t done = 1; done <= message.size(); ++done) {
            bytes += message[done - 1];
            if ((place + bytes.size()) % interval_bytes != 0) continue;
            sea::append_beacon(bytes,
                               {static_cast<std::uint32_t>(message.size() - done), {{label}}});
        }
        EXPECT_TRUE(
            detail::system_disk()->open(file, {}).value()->write(detail::Offset{place}, bytes));
        return place + bytes.size();
    }

    /// Returns payloads of many sizes, including one so large that several beacons interrupt it.
    static Words assorted() {
        Words payloads;
        for (std::size_t index = 0; index < 30; ++index) {
            payloads.push_back(std::to_string(index) + std::string(index == 9 ? 2500 : index, 'x'));
        }
        return payloads;
    }

    /// Converts `file` into a new file of this kind, and sets `file` to the new path.
    Finished convert_to(const std::string& kind) {
        const std::string copy = file + "." + kind;
        return run(
            {built("tools/ssctl"), "convert", std::exchange(file, copy), copy, "--to", kind});
    }

    void expect_each_cut_gives_a_prefix() const {
        const std::string whole = read_all(file).ndjson;
        for (std::size_t size = fs::file_size(file); size-- > 0;) {
            fs::resize_file(file, size);
            const Read read = read_all(file);
            ASSERT_TRUE(whole.starts_with(read.ndjson) && read.damage.empty()) << size;
        }
    }
};

class SeaStreamerSample : public SeaStreamer, public ::testing::WithParamInterface<const char*> {
protected:
    void SetUp() override {
        // The sample files belong to another project, so they are not kept in this repository.
        const char* const folder = std::getenv("SEASTREAMER_SAMPLES");
        if (folder == nullptr) GTEST_SKIP() << "SEASTREAMER_SAMPLES names no folder of samples";
        const std::string sample = fs::path{folder} / GetParam();
        write_file(file, read_file(sample + ".ss"));
        expected = read_file(sample + ".ndjson");
    }

    std::string expected;
};

TEST_P(SeaStreamerSample, GivesItsRecordsAlsoAfterConvertingThereAndBack) {
    EXPECT_EQ(objects(cat({"--format", "ndjson"})), objects(expected));
    for (const std::string kind : {"streamfile", "seastreamer"}) {
        expect_ended(convert_to(kind), 0);
        EXPECT_EQ(by_key(cat({"--format", "ndjson"})), by_key(expected));
        expect_ended(run(dump_command("verify")), 0);
    }
}

TEST_P(SeaStreamerSample, CutAtAnyByteGivesAPrefix) {
    expect_each_cut_gives_a_prefix();
}

INSTANTIATE_TEST_SUITE_P(Public, SeaStreamerSample, ::testing::Values("consumer", "spliced"));

TEST_F(SeaStreamer, BeaconsMayFallAnywhere) {
    for (std::uint32_t interval_bytes = 129; interval_bytes < 700; ++interval_bytes) {
        write(assorted(), interval_bytes);
        const Read read = read_all(file);
        ASSERT_TRUE(read.payloads == assorted() && read.damage.empty()) << interval_bytes;
    }
}

TEST_F(SeaStreamer, BeaconsNameTheStreamsInTurnWithTheirRunningCrcs) {
    ASSERT_EQ(sea::crc_of("123456789"), 0x4C06);
    write({"123456789", "123456789", std::string(2200, 'x')});
    const std::string bytes = read_file(file);
    const sea::Beacon first = sea::decode_beacon(bytes.substr(1024)).beacon;
    const sea::Beacon second = sea::decode_beacon(bytes.substr(2048)).beacon;
    EXPECT_EQ(first.left_bytes, 128 + 3 * 33 + 2 * 9 + 2200 - 1024);
    EXPECT_EQ(first.markers.at(0).latest.key, "a");
    EXPECT_EQ(first.markers.at(0).latest.sequence, 1);
    EXPECT_EQ(second.markers.at(0).latest.key, "b");
    EXPECT_EQ(second.markers.at(0).running, sea::crc_of("\x4C\x06"));
}

TEST_F(SeaStreamer, AFileCutAtAnyByteGivesAPrefixAndIsNoFault) {
    write(assorted());
    fs::resize_file(file, fs::file_size(file) - 60);
    for (const std::string command : {"cat", "info", "verify"}) {
        expect_ended(run(dump_command(command)), 0, {"torn tail"});
    }
    write(assorted());
    expect_each_cut_gives_a_prefix();
}

TEST_F(SeaStreamer, AFlippedByteNeverGivesAWrongPayloadOrCostsOneInSilence) {
    const Words payloads = assorted();
    write(payloads);
    const std::string sound = read_file(file);
    for (std::size_t place = sea::header_bytes; place < sound.size() - 57; ++place) {
        std::string flipped = sound;
        flipped[place] ^= 0x41;
        write_file(file, flipped);
        const Read read = read_all(file);
        auto next = payloads.begin();
        for (const std::string& payload : read.payloads) {
            next = std::find(next, payloads.end(), payload);
            ASSERT_NE(next++, payloads.end()) << place;
        }
        ASSERT_TRUE(read.payloads == payloads || !read.damage.empty()) << place;
        ASSERT_GE(read.payloads.size(), 10) << place;
    }
}

TEST_F(SeaStreamer, TheRestOfAnOverwrittenEndMarkIsNeitherDamageNorATornTail) {
    for (std::size_t size_bytes = 0; size_bytes < 25; ++size_bytes) {
        const std::string payload(size_bytes, 'x');
        overwrite(write_ended({"one"}), "a", payload);
        EXPECT_EQ(payloads(), "one\n" + payload + "\n");
        const Finished verified = run(dump_command("verify"));
        EXPECT_EQ(verified.status, 0) << size_bytes;
        EXPECT_EQ(verified.err, "") << size_bytes;
    }
}

TEST_F(SeaStreamer, AnOverwrittenEndMarkMayHaveABeaconAnywhereInIt) {
    constexpr std::uint32_t interval_bytes = 2000;
    for (std::size_t size_bytes = 1700; size_bytes < 1800; ++size_bytes) {
        for (const std::size_t appended_bytes : {0, 9, 22, 40}) {
            Words expected{"one", "two", std::string(size_bytes - 30, 'x')};
            const std::size_t place = write_ended(expected, interval_bytes);
            overwrite(place, "a", expected.emplace_back(appended_bytes, 'y'), interval_bytes);

            const Read read = read_all(file);
            ASSERT_TRUE(read.payloads == expected && read.damage.empty() && !read.has_torn_tail)
                << size_bytes << " " << appended_bytes;
        }
    }
}

TEST_F(SeaStreamer, DamageBeforeOrInTheRestOfAnEndMarkIsStillReported) {
    const std::size_t start = write_ended({"one"});
    const std::size_t end = overwrite(start, "a", "two");
    const std::string sound = read_file(file);
    // The first three offsets are in the new message: its key size, its payload size and its
    // payload. The fourth is in the sequence of the end mark that the message partly overwrote.
    for (const std::size_t place : {start, start + 29, end - 4, end}) {
        std::string flipped = sound;
        flipped[place] ^= 0x41;
        write_file(file, flipped);
        EXPECT_EQ(read_all(file).damage.size(), 1) << place;
    }
}

TEST_F(SeaStreamer, ADamagedLastMessageNearABeaconIsNotTakenForTheRestOfAnEndMark) {
    for (const bool ends : {false, true}) {
        for (const std::size_t size_bytes : {0, 3, 22, 40}) {
            const Words payloads{std::string(2000, 'x'), std::string(size_bytes, 'y')};
            const std::size_t end = write_ended(payloads, 2000);
            const std::string sound = read_file(file).substr(0, ends ? std::string::npos : end);
            for (std::size_t place = end - size_bytes - 33; place < end; ++place) {
                std::string flipped = sound;
                flipped[place] ^= 0x41;
                write_file(file, flipped);
                const Read read = read_all(file);
                ASSERT_TRUE(read.payloads == payloads || !read.damage.empty() ||
                            (!ends && read.has_torn_tail))
                    << size_bytes << " " << place;
            }
        }
    }
}

TEST_F(SeaStreamer, AReaderGoesOnWhenTheRestOfAnEndMarkIsOverwrittenInTurn) {
    for (const bool has_met_the_rest : {false, true}) {
        const std::size_t place = overwrite(write_ended({}), "a", "one");
        sea::FileReader reader = sea::FileReader::open(file).value().value();
        EXPECT_EQ(reader.next().value().value().payload, "one");
        if (has_met_the_rest) {
            EXPECT_FALSE(reader.next().value() || reader.at_end_of_stream());
        }
        overwrite(overwrite(place, "b", "two"), sea::internal_key, sea::end_mark);
        EXPECT_EQ(reader.next().value().value().payload, "two");
        EXPECT_TRUE(!reader.next().value() && reader.at_end_of_stream());
    }
}

TEST_F(SeaStreamer, EveryCommandReportsABadCrcAndGoesOn) {
    write({"one", "two", "three"});
    damage("two");
    for (const std::string command : {"cat", "info", "verify"}) {
        expect_ended(run(dump_command(command)), 3, {"sequence 0 of key \"b\"", "CRC"});
    }
    expect_ended(convert_to("streamfile"), 3, {"CRC"});
    EXPECT_EQ(payloads(), "one\nthree\n");
}

TEST_F(SeaStreamer, CatAndInfoUseTheFilesOwnSequences) {
    write({"a0", "b0", "a1", "b1", "a2"});
    EXPECT_EQ(payloads({"--key", "b"}), "b0\nb1\n");
    EXPECT_EQ(payloads({"--from", "1", "--count", "2"}), "a1\nb1\n");
    EXPECT_EQ(payloads({"--key", "a", "-n", "2"}), "a1\na2\n");
    const json described = json::parse(run(dump_command("info", {"--json"})).out);
    EXPECT_EQ(described["kind"], "seastreamer");
    EXPECT_EQ(described["keys"].size(), 2);
    EXPECT_EQ(described["keys"][0]["first"], 0);
    EXPECT_EQ(described["keys"][0]["last"], 2);
    EXPECT_EQ(described["keys"][0]["records"], 3);
}

TEST_F(SeaStreamer, AFileIsFollowedUntilItsEndMark) {
    write({"one", "two"});
    const std::string whole = read_file(file);
    const std::size_t middle = whole.find("two");
    fs::resize_file(file, middle);
    Child follower{dump_command("cat", {"-f", "--format", "raw"})};
    EXPECT_EQ(follower.read_line(), "one");
    ASSERT_TRUE(detail::system_disk()->open(file, {}).value()->write(detail::Offset{middle},
                                                                     whole.substr(middle)));
    EXPECT_EQ(follower.wait().out, "two\n");
}

TEST_F(SeaStreamer, FollowingEndsWithAnErrorWhenTheFileIsDeleted) {
    write({"one", "two"});
    fs::resize_file(file, read_file(file).find("two"));
    Child follower{dump_command("cat", {"-f", "--format", "raw"})};
    EXPECT_EQ(follower.read_line(), "one");
    fs::remove(file);
    expect_ended(follower.wait(), 1, {"was deleted"});
}

TEST_F(SeaStreamer, AStoreLeavesItUntouchedAndNamesTheConvertCommand) {
    write(assorted());
    const std::string before = read_file(file);
    const Error error = Store::open(file).error();
    EXPECT_EQ(error.code, ErrorCode::foreign_file);
    EXPECT_THAT(error.message, HasSubstr("ssctl convert"));
    EXPECT_EQ(read_file(file), before);
}

TEST_F(SeaStreamer, ConvertSaysWhatItRenumbersMergesRoundsAndLeavesOut) {
    std::string bytes = sea::encode_header("name", at_second(0), 1024);
    for (const std::uint64_t shard : {0, 1}) {
        sea::append_message(bytes, {"k", shard, 1, 5}, "p", sea::crc_of("p"));
    }
    sea::append_message(bytes, {"ruststream-internal", 0, 1, 5}, "", sea::crc_of(""));
    write_file(file, bytes);
    expect_ended(convert_to("streamfile"), 0, {"renumbered 1 record", "shards of 1 key"});
    EXPECT_EQ(payloads(), "p\np\n");

    store(
        {{.key = "k", .timestamp = at_second(0) + 1us}, {.key = "k", .timestamp = Timestamp{-1s}}});
    Store opened = Store::open(file).value();
    ASSERT_TRUE(set_retention(opened, {.consumed = true}));
    expect_ended(convert_to("seastreamer"), 0, {"time of 2 records", "left out"});
}

TEST_F(SeaStreamer, ConvertKeepsAnyHeadersAndPayloadAndTheEndMark) {
    Batch batch;
    ASSERT_TRUE(rc::check([&] {
        const Contents one = any_contents();
        batch.add({"k", one.payload, one.owned_headers(), one.partition_key, at_second(1)});
    }));
    Store opened = Store::open(file).value();
    ASSERT_TRUE(opened.commit(batch) && opened.mark_end_of_stream());
    const std::string before = cat({"--format", "ndjson"});
    for (const std::string kind : {"seastreamer", "streamfile"}) {
        EXPECT_EQ(convert_to(kind).err, "");
        EXPECT_EQ(cat({"--format", "ndjson", "--follow"}), before);
    }
}

TEST_F(SeaStreamer, ConvertLeavesNothingBehindWhenItRefuses) {
    store({{"k", "p"}, {"ruststream-internal", "p"}});
    const std::string copy = dir / "copy.ss";
    EXPECT_THAT(convert(file, copy, FileKind::seastreamer).error().message,
                HasSubstr("would hide"));
    EXPECT_THAT(convert(file, copy, FileKind::streamfile).error().message, HasSubstr("already"));
    EXPECT_EQ(convert(file, file, FileKind::seastreamer).error().code, ErrorCode::already_exists);
    expect_ended(run({built("tools/ssctl"), "convert", file, copy}), 2, {"--to"});
    EXPECT_EQ(std::distance(fs::directory_iterator{dir.path()}, {}), 1);
}

TEST_F(SeaStreamer, ConvertNeedsLessMemoryThanTheFileHolds) {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer reserves more than any such limit";
    write(Words(2000, std::string(100'000, 'x')), sea::default_interval_bytes);
    for (const std::string kind : {"streamfile", "seastreamer"}) {
        const std::string copy = file + "." + kind;
        const Finished finished =
            run(in_shell(R"(ulimit -s 1024 && ulimit -d 100000 && exec "$@")",
                         {built("tools/ssctl"), "convert", file, copy, "--to", kind}));
        expect_ended(finished, 0);
        EXPECT_THAT(finished.out, HasSubstr("2000 records"));
        file = copy;
    }
}

}  // namespace
}  // namespace streamfile::testing
