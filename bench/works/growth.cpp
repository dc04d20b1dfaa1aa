#include "bench/harness/process_figures.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/store.hpp>

#include <future>

namespace streamfile::bench {
namespace {

using namespace std::chrono_literals;

using namespace work;

/// Measures one file with a given size and number of keys. Each step runs in a process of its own.
class Growth {
public:
    Growth(Arena& arena, std::uint64_t size_bytes, std::size_t keys)
        : arena_(arena),
          options_(arena.settings().store),
          record_bytes_(arena.settings().record_bytes),
          keys_(keys),
          records_(std::max<std::uint64_t>(size_bytes / record_bytes_, keys)),
          setting_(
              fmt::format("{}, {}", tools::format_size(size_bytes), tools::counted(keys, "key"))) {}

    Result<void> run() {
        SF_TRY(step(memory, [&] { return write_and_follow(); }));
        SF_TRY(step(open_killed, [&] { return open(); }));
        SF_TRY(step({}, [&] { return close_cleanly(); }));
        SF_TRY(step(open_closed, [&] { return open(); }));
        SF_TRY(step(seek_sequence, [&] { return seek(false); }));
        SF_TRY(step(seek_time, [&] { return seek(true); }));
        return step(read_key, [&] { return read_first_key(); });
    }

private:
    /// Runs `body` in a child process, and records its result under `work`, if given. The child
    /// ends without closing `store_`, as if it had been killed.
    Result<void> step(const std::optional<Work>& work,
                      const std::function<Result<double>()>& body) {
        const Method method = streamfile_method(options_);
        if (work) arena_.announce(*work, {method.system, setting_});
        SF_TRY(arena_.scratch().make_cold());
        const double value = SF_TRY(in_child([&] {
            workload_.emplace(record_bytes_, keys_);
            return body();
        }));
        if (work) arena_.record(*work, method, {value}, setting_);
        return {};
    }

    Result<double> write_and_follow() {
        store_ = SF_TRY(Store::open(arena_.file(), options_));
        Reader reader = SF_TRY(store_->read_all());
        std::atomic<bool> has_failed{false};
        auto followed = std::async(std::launch::async, [&]() -> Result<void> {
            Digest digest;
            while (digest.records < records_ && !has_failed) {
                if (const auto record = SF_TRY(reader.next(100ms))) digest.add(record->payload);
            }
            return check_read_back(streamfile_method(options_),
                                   digest == workload_->digest(records_));
        });
        Batch batch;
        Feed feed{*workload_, {.records = records_, .per_commit = records_per_commit}};
        const Result<void> written = feed.run([&](Span records, std::size_t) -> Result<void> {
            batch.clear();
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                batch.add(workload_->key(record), workload_->payload(record));
            }
            const Ticket ticket = SF_TRY(store_->submit(batch));
            if (records.end == records_) SF_TRY(ticket.wait());
            return {};
        });
        has_failed = !written;
        SF_TRY(written);
        SF_TRY(followed.get());
        return peak_mib();
    }

    Result<double> close_cleanly() {
        Store store = SF_TRY(Store::open(arena_.file(), options_));
        SF_TRY(store.mark_end_of_stream());
        return store.close().map([] { return 0.0; });
    }

    Result<double> open() {
        return kib_read_by([&]() -> Result<void> {
            store_ = SF_TRY(
                Store::open(arena_.file(), {.read_only = true, .io_path = options_.io_path}));
            return {};
        });
    }

    /// Measures a seek to a third of the way through the first key.
    Result<double> seek(bool by_time) {
        SF_TRY(open());
        const auto first_from = [&](Position position) -> Result<Timestamp> {
            Reader reader = SF_TRY(store_->read(workload_->key(0), position));
            const std::optional<Record> record = SF_TRY(reader.next());
            SF_TRY(check_read_back(
                streamfile_method(options_),
                record && record->payload == workload_->payload((record->sequence - 1) * keys_)));
            return record->timestamp;
        };
        Position position = Position::sequence(1 + records_ / keys_ / 3);
        if (by_time) position = Position::time(SF_TRY(first_from(position)));
        SF_TRY(arena_.scratch().make_cold());
        return kib_read_by([&] { return first_from(position).map([](Timestamp /*time*/) {}); });
    }

    Result<double> read_first_key() {
        SF_TRY(open());
        const double kib = SF_TRY(kib_read_by([&]() -> Result<void> {
            Reader reader = SF_TRY(store_->read(workload_->key(0)));
            std::uint64_t next = 0;
            while (const auto record = SF_TRY(reader.next())) {
                if (record->payload != workload_->payload(next)) break;
                next += keys_;
            }
            return check_read_back(streamfile_method(options_), next >= records_);
        }));
        return 100 * 1024 * kib / static_cast<double>(SF_TRY(arena_.scratch().size_bytes()));
    }

    Arena& arena_;
    StoreOptions options_;
    std::size_t record_bytes_;
    std::size_t keys_;
    std::uint64_t records_;
    std::string setting_;
    // These are set only in the child process of a step.
    std::optional<Workload> workload_;
    std::optional<Store> store_;
};

}  // namespace

Result<void> measure_growth(Arena& arena) {
    const Settings& settings = arena.settings();
    std::vector<Arena::Turn> turns;
    for (const std::uint64_t keys :
         {std::max<std::uint64_t>(settings.keys / 1000, 1), settings.keys}) {
        for (const std::uint64_t size_bytes : {settings.size_bytes / 10, settings.size_bytes}) {
            turns.emplace_back([=, &arena] { return Growth{arena, size_bytes, keys}.run(); });
        }
    }
    return arena.run_turns({memory, open_killed, open_closed, seek_sequence, seek_time, read_key},
                           turns);
}

}  // namespace streamfile::bench
