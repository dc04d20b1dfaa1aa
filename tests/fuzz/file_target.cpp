// The fuzz target for stream files. Checksums are disabled, so that the fuzzer reaches the code
// behind them. An input is one byte that chooses the format and what is done with the file, then
// the fields of the two slots, and then the frames.

#include <streamfile/maintenance.hpp>
#include <streamfile/overview.hpp>

#include "engine/inspect/frames.hpp"
#include "engine/io/paused_clock.hpp"
#include "engine/store/handle.hpp"
#include "format/bytes/checksum.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/torture/fake_machine.hpp"

// These replace xxHash's functions, so that any bytes match a stored checksum of zero.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::uint64_t XXH3_64bits_withSeed(const void*, std::size_t, std::uint64_t) {
    return 0;
}
extern "C" std::uint64_t XXH3_64bits_withSeed_dispatch(const void*, std::size_t, std::uint64_t) {
    return 0;
}
// NOLINTEND(readability-identifier-naming)

namespace streamfile::testing {
namespace {

using namespace detail;
using namespace std::chrono_literals;

constexpr std::size_t header_bytes = 56;
constexpr std::size_t slot_field_bytes = slot_bytes - header_bytes;

/// Writes the right marker at the start of each frame. A marker depends on the frame's offset, so
/// without this, one inserted or removed byte would hide all later frames.
void mend_markers(std::string& file) {
    Frame frame;
    Buffer header;
    std::optional<Predecessor> before;
    for (Offset at = first_frame_offset; to_bytes(at) + frame_marker_bytes < file.size();) {
        const std::string_view bytes = std::string_view{file}.substr(to_bytes(at));
        if (before && decode_short_header(bytes, *before, 0, frame)) {
            before = Predecessor::of(frame);
            at = frame.end.offset;
            continue;
        }
        frame.reset(FrameKind::data, {at, 0, {}}, at);
        encode_frame_header(frame, 0, header);
        file.replace(to_bytes(at), frame_marker_bytes, header.view().substr(0, frame_marker_bytes));
        const std::string_view rest = std::string_view{file}.substr(to_bytes(at));
        const auto size = frame_header_size(rest, at, 0);
        const bool is_sound = size && decode_frame_header(rest.substr(0, *size), at, 0, frame);
        before = is_sound ? Predecessor::of(frame) : std::nullopt;
        // A bad header does not say where the next frame starts, so guess. A frame starts with a
        // marker and a checksum, and here every checksum is zero. Take the next eight zero bytes to
        // be the checksum of the next frame.
        const std::size_t zeros = rest.find(std::string(8, '\0'), frame_marker_bytes + 8);
        at = is_sound ? frame.end.offset
                      : at + (std::min(zeros, rest.size() + 4) - frame_marker_bytes);
    }
}

/// With these sizes, a few names make several sorted runs.
Environment small_environment(FakeMachine& machine, Format format) {
    return {machine.start_process(),
            std::make_shared<PausedClock>(),
            false,
            {.format = format, .spill_names = 6, .retention_step_keys = 1, .page_bytes = 60}};
}

constexpr std::uint8_t format_1_flag = 0x80;

std::string expand(std::string_view input, Format format) {
    std::string file = encode_preamble({.format = format});
    for (const Offset slot : slot_offsets) {
        input.remove_prefix(input.copy(&file[to_bytes(slot) + header_bytes], slot_field_bytes));
    }
    file += input;
    mend_markers(file);
    return file;
}

/// Reads to the end, but at most 10,000 records, because a few bytes of zstd can hold millions.
void read_to_end(Result<Reader> reader, std::size_t file_bytes) {
    for (std::uint64_t calls = 0; reader && calls < 10'000; ++calls) {
        const auto next = reader->next();
        if (next ? !*next
                 : next.error().code != ErrorCode::damaged &&
                       next.error().code != ErrorCode::freed) {
            return;
        }
        if (next) (void)(*next)->headers.size();
        insist(next || file_bytes-- > 0, "a reader gets past damage");
    }
}

void run_app(const Store& store, const Environment& environment, int steps) {
    App app{"app", {.log = [](const LogEvent& /*event*/) {}}};
    const auto handler = [](const Record& record, Context& context) {
        (void)context.id();
        return record.sequence % 2 == 0 ? retry_after(record.sequence * 10ms) : retry();
    };
    app.broker(FileBroker{store})
        .subscribe("a", handler)
        .skip_damage()
        .max_attempts(2)
        .dead_letter("dead");
    Runner& runner = *RuntimeAccess::runner(app);
    if (!runner.start({environment, std::make_shared<IsolationLock>(), {}, false},
                      Runner::Drive::by_caller)) {
        return;
    }
    for (; steps > 0; --steps) {
        runner.step(environment.clock->now(), 8);
        environment.clock->sleep_until(environment.clock->now() + 10ms);
    }
}

enum class Use : std::uint8_t { inspect, scan, seek, repair, subscribe, change, count };

/// Uses the store in the chosen way. Calls may fail, but must not crash, hang or take more memory
/// than the limits allow.
void put_to(Use use, Store& store, const Environment& environment, std::size_t file_bytes) {
    const Timestamp now = environment.clock->wall();
    if (use == Use::inspect) {
        (void)overview(store, now);
        (void)verify(store);
        (void)store.get("name 1");
        for (auto values = store.scan(); values;) {
            const auto next = values->next();
            if (next ? !*next : next.error().code != ErrorCode::damaged) break;
            insist(file_bytes-- > 0, "a scan ends");
        }
        (void)detail::for_each_frame(store,
                                     [](const detail::FrameInfo& /*frame*/) { return true; });
    } else if (use == Use::scan || use == Use::seek) {
        for (const Position from :
             {Position::beginning(), Position::last(2), Position::time(now + 1ms)}) {
            read_to_end(use == Use::scan ? store.read_all(from) : store.read_keys({"a", "b"}, from),
                        file_bytes);
        }
    } else if (use == Use::repair) {
        (void)repair(store, "repaired");
    } else if (use == Use::subscribe) {
        run_app(store, environment, 3);
    } else {
        (void)store.append("b", "more");
        // These fill memory, and so make the writer spill and merge.
        for (const char* id : {"1", "2", "3", "4", "5", "6", "7"}) {
            (void)store.append({.key = id, .idempotency_key = id});
        }
        (void)purge(store, "a*", {.before = Position::last(1), .discard_unread = true});
        (void)apply_retention(store);
        (void)upgrade(store);
        (void)compact(store);
    }
}

void run(std::string_view input) {
    if (input.empty()) return;
    FakeMachine machine{1};
    const auto choice = static_cast<std::uint8_t>(input[0]);
    const Format format = (choice & format_1_flag) != 0 ? Format::one : Format::two;
    const Environment environment = small_environment(machine, format);
    const std::string file = expand(input.substr(1), format);
    insist(environment.disk->create("f", file).has_value(), "the fake disk takes a file");
    const auto use = static_cast<Use>(choice % format_1_flag % std::uint8_t(Use::count));
    if (Result<Store> store = Handle::open("f", {}, environment)) {
        put_to(use, *store, environment, input.size());
    }
}

std::string condense(const std::string& file) {
    std::string input;
    for (const Offset slot : slot_offsets) {
        input += file.substr(to_bytes(slot) + header_bytes, slot_field_bytes);
    }
    return input + file.substr(to_bytes(first_frame_offset));
}

std::vector<std::string> seed_files(Format format) {
    std::vector<std::string> inputs;
    FakeMachine machine{1};
    const Environment environment = small_environment(machine, format);
    for (int round = 0; round < 5; ++round) {
        Store store = Handle::open("f", {.compression = Compression::zstd}, environment).value();
        Batch batch;
        batch.add({"a", "payload", Headers{{"n", "v"}}, "partition"});
        batch.add("a", "");
        batch.add("b", std::string(300, 'b'));
        if (format != Format::one) batch.set("name " + std::to_string(round), "value", 1h);
        insist(store.commit(batch).has_value(), "a seed");
        environment.clock->sleep_until(environment.clock->now() + 1ms);
        if (round == 2) run_app(store, environment, 2);
        if (round == 4) {
            insist(set_retention(store, {.max_bytes = 900, .consumed = true}) && compact(store),
                   "a seed");
        }
        inputs.push_back(condense(machine.contents("f")));
        insist(store.close().has_value(), "a seed");
        inputs.push_back(condense(machine.contents("f")));
    }
    return inputs;
}

std::vector<std::string> seeds() {
    insist(checksum("any") == 0, "the checksum is replaced");
    std::vector<std::string> all;
    for (const Format format : {Format::one, Format::two}) {
        for (const std::string& file : seed_files(format)) {
            for (std::uint8_t use = 0; use < static_cast<std::uint8_t>(Use::count); ++use) {
                all.push_back(static_cast<char>(use | (format == Format::one ? format_1_flag : 0)) +
                              file);
            }
        }
    }
    return all;
}

}  // namespace

const Target file_target{run, seeds};

}  // namespace streamfile::testing
