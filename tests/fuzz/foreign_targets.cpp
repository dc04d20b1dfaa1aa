// The fuzz targets for SeaStreamer's files, envelopes and pipe lines. Whatever can be read must
// also survive being written again.

#include "engine/io/memory_disk.hpp"
#include "engine/seastreamer/file_reader.hpp"
#include "engine/seastreamer/file_writer.hpp"
#include "format/bytes/base64.hpp"
#include "format/pipe/pipe_line.hpp"
#include "tests/fuzz/target.hpp"

namespace streamfile::testing {
namespace {

using namespace detail;

bool carry_the_same(const Record& one, const Record& other) {
    return one.headers == other.headers && one.payload == other.payload &&
           one.partition_key == other.partition_key;
}

void check_round_trip(const Record& record, Carrier carrier) {
    std::string wrapped;
    append_enveloped(wrapped, record, carrier);
    Record again;
    again.payload = wrapped;
    EnvelopeOpener opener;
    opener.open(again);
    insist(carry_the_same(record, again), "an envelope gives back what went in");
}

template <class Visit>
void for_each_sample(const Visit& visit) {
    const std::string large(700, 'x');
    visit(Record{"a", 1, {}, {}, "plain", {}, {}});
    visit(Record{"b.c", 2, {}, Headers{{"n", "v"}, {"m", ""}}, "\xff", "partition", {}});
    visit(Record{"a", 3, {}, Headers{{"n:", " v\n"}}, large, {}, {}});
}

void run_envelope(std::string_view input) {
    // Try the input as a payload, and also inside each kind of envelope, because the fuzzer would
    // rarely find valid base64.
    for (std::string payload : {"", "rs1:", "rs2:"}) {
        payload.empty() ? void(payload = input) : append_base64(payload, input);
        Record record;
        record.payload = payload;
        EnvelopeOpener opener;
        opener.open(record);
        for (const Carrier carrier : {Carrier::file, Carrier::pipe})
            check_round_trip(record, carrier);
    }
}

std::vector<std::string> envelope_seeds() {
    std::vector<std::string> seeds;
    for_each_sample([&](const Record& record) {
        append_enveloped(seeds.emplace_back(), record, Carrier::pipe);
        seeds.push_back(from_base64(seeds.back().substr(4)).value_or(""));
    });
    return seeds;
}

void run_pipe_line(std::string_view input) {
    PipeLineParser parser;
    for (std::uint64_t number = 1; !input.empty(); ++number) {
        const std::string_view text = input.substr(0, input.find('\n'));
        const auto line = parser.parse({text, number, text.size() < input.size()});
        input.remove_prefix(std::min(text.size() + 1, input.size()));
        if (!line || !*line) continue;
        // A pipe line rounds its time down to the millisecond, which would take `Timestamp::min()`
        // out of range. So the time is kept at least a second later than that.
        Record record{(*line)->key.empty() ? "none" : (*line)->key,
                      (*line)->sequence.value_or(0),
                      std::max((*line)->time.value_or(Timestamp{}),
                               Timestamp::min() + std::chrono::seconds{1}),
                      {},
                      (*line)->payload,
                      {},
                      {}};
        EnvelopeOpener opener;
        opener.open(record);

        std::string written;
        append_pipe_line(written, record);
        const PipeLine read = PipeLineParser{}.parse({written, 1}).value().value();
        Record again;
        again.payload = read.payload;
        EnvelopeOpener second;
        second.open(again);
        insist(read.key == record.key && read.sequence == record.sequence &&
                   read.time == std::chrono::floor<std::chrono::milliseconds>(record.timestamp) &&
                   carry_the_same(record, again),
               "a line gives back what went in");
    }
}

std::vector<std::string> pipe_line_seeds() {
    std::vector<std::string> seeds{"\ufeff[2031-05-06 07:08:09+01:00|k|1|2] p\r\n\n[k]\n[4, 5]\nx",
                                   "[Tue May  6 07:08:09 PM UTC 2031|k] p\n[@1936.5 +0100|k] p",
                                   "[06/May/2031:07:08:09,5 GMT+0100 (CET)|k] p"};
    for_each_sample([&](const Record& record) { append_pipe_line(seeds.emplace_back(), record); });
    return seeds;
}

void run_seastreamer(std::string_view input) {
    const auto disk = memory_disk();
    insist(disk->create("f", input).has_value(), "memory takes a file");
    auto reader = sea::FileReader::open("f", *disk);
    if (!reader || !*reader) return;
    const auto check = [](const Record& record) {
        check_round_trip(record, Carrier::file);
        return Result<void>{};
    };
    insist((*reader)->for_each(check, {}).has_value(), "bad bytes are damage, and no other error");
}

std::vector<std::string> seastreamer_seeds() {
    std::vector<std::string> seeds;
    for (const std::uint32_t interval_bytes : {140, 600}) {
        const auto file = memory_disk()->create_copy("f", "", CopyRole::separate).value();
        sea::FileWriter writer{file, "name", {}, interval_bytes};
        for_each_sample([&](const Record& record) { insist(bool{writer.add(record)}, "a seed"); });
        insist(writer.add_end_mark({}) && writer.finish(), "a seed");
        std::string& seed = seeds.emplace_back(to_bytes(file->size()->end), '\0');
        insist(bool{file->read({}, seed, ReadFrom::anywhere)}, "a seed");
    }
    return seeds;
}

}  // namespace

const Target seastreamer_target{run_seastreamer, seastreamer_seeds};
const Target envelope_target{run_envelope, envelope_seeds};
const Target pipe_line_target{run_pipe_line, pipe_line_seeds};

}  // namespace streamfile::testing
