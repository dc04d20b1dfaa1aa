#include "bench/harness/interruption.hpp"
#include "bench/harness/process_figures.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/limits.hpp>
#include <streamfile/maintenance.hpp>

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <future>
#include <thread>

namespace streamfile::bench {
namespace {

using Milliseconds = std::chrono::duration<double, std::milli>;

/// Returns the name of the key with this number. Keys whose numbers follow each other are far apart
/// in order of name, as ids of devices or customers are.
std::string scattered_key(std::uint64_t number) {
    return fmt::format("device.{:08x}", static_cast<std::uint32_t>(number * 0x9E3779B1));
}

/// Puts a small file system in memory over `directory`, for this process and its children alone.
/// Returns false if that is not allowed, as for most users but root.
bool mount_small_disk(const std::filesystem::path& directory, std::uint64_t size_bytes) {
    return ::unshare(CLONE_NEWNS) == 0 && ::mount("", "/", "", MS_REC | MS_PRIVATE, "") == 0 &&
           ::mount("tmpfs", directory.c_str(), "tmpfs", 0,
                   fmt::format("size={}", size_bytes).c_str()) == 0;
}

/// Writes a file until its disk is full.
Result<void> fill_disk(const std::filesystem::path& path) {
    const RawFile file = SF_TRY(RawFile::open(path, O_WRONLY | O_CREAT));
    const std::string page(4096, 'x');
    for (std::uint64_t offset = 0;; offset += page.size()) {
        const Result<void> written = file.write(offset, page);
        if (!written) return written.error().code == ErrorCode::no_space ? Result<void>{} : written;
    }
}

/// Measures files with many keys. Each step runs in a process of its own.
class ManyKeys {
public:
    explicit ManyKeys(Arena& arena)
        : arena_(arena),
          options_(arena.settings().store),
          payload_(arena.settings().record_bytes, 'x'),
          // With the default size, this is 32 MiB.
          limit_bytes_(std::max<std::uint64_t>(arena.settings().size_bytes / 320, chunk_bytes)) {}

    Result<void> touch_one_key(std::uint64_t keys) {
        SF_TRY(fill(keys, keys, "x"));
        const std::string key = scattered_key(keys / 2);
        const auto append = [&] { return append_one(key); };
        const auto read = [&]() -> Result<void> {
            const Store store = SF_TRY(Store::open(arena_.file(), {.read_only = true}));
            Reader reader = SF_TRY(store.read(key));
            const std::optional<Record> record = SF_TRY(reader.next());
            return check_read_back(streamfile_method(options_), record && record->payload == "x");
        };
        for (const auto& [verb, call] :
             {std::pair<const char*, std::function<Result<void>()>>{"append", append},
              {"read", read}}) {
            const std::string setting = fmt::format("{}, {}", verb, tools::counted(keys, "key"));
            SF_TRY(arena_.scratch().make_cold());
            SF_TRY(step(work::one_key_read, setting, [&, run = call] { return kib_read_by(run); }));
            SF_TRY(step(work::one_key_memory, setting,
                        [&, run = call] { return run().and_then(peak_mib); }));
        }
        return {};
    }

    Result<void> append_at_limit(std::uint64_t keys) {
        return step(work::worst_append, tools::counted(keys, "key"), [&]() -> Result<double> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            SF_TRY(set_retention(store, {.max_bytes = limit_bytes_}));
            Milliseconds worst{0};
            const std::uint64_t records = 12 * limit_bytes_ / (payload_.size() + 100);
            for (std::uint64_t record = 0; record < records; ++record) {
                const std::string key = scattered_key(record % keys);
                const Clock::time_point start = Clock::now();
                SF_TRY(store.append(key, payload_));
                worst = std::max<Milliseconds>(worst, Clock::now() - start);
            }
            return worst.count();
        });
    }

    /// Times how long a file on a full disk takes to get a `max_bytes` and to take a commit again.
    Result<void> recover_from_full_disk(std::uint64_t keys) {
        const std::filesystem::path directory = arena_.file().parent_path();
        // With few keys, each gets several records, so that there is something worth freeing.
        const std::uint64_t records = std::max<std::uint64_t>(keys, (16 << 20) / payload_.size());
        const std::uint64_t size_bytes =
            2 * records * (payload_.size() + 256) + (std::uint64_t{64} << 20);
        if (SF_TRY(in_child([&] { return mount_small_disk(directory, size_bytes) ? 1.0 : 0.0; })) ==
            0) {
            tools::note("full-disk is left out, since this user may not mount a tmpfs");
            return {};
        }
        return step(work::full_disk, tools::counted(keys, "key"), [&]() -> Result<double> {
            if (!mount_small_disk(directory, size_bytes))
                return tools::errno_failure(errno, "mount a tmpfs");
            SF_TRY(fill(keys, records, payload_));
            SF_TRY(fill_disk(directory / "other"));
            const Clock::time_point start = Clock::now();
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            SF_TRY(set_retention(store, {.max_bytes = std::max<std::uint64_t>(
                                             keys * payload_.size() / 4, chunk_bytes)}));
            SF_TRY(commit(store, {0, records_per_commit}, keys, "x"));
            return Milliseconds{Clock::now() - start}.count();
        });
    }

    Result<void> append_with_nothing_due(std::uint64_t keys) {
        SF_TRY(fill(keys, keys, "x"));
        const auto count_reads = [&] { return reads_by([&] { return append_one("one"); }); };
        const std::string counted = tools::counted(keys, "key");
        SF_TRY(step(work::append_reads, "no policy, " + counted, count_reads));
        SF_TRY(in_child([&]() -> Result<double> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            SF_TRY(set_retention(store, {.max_age = std::chrono::days{7}}));
            return store.close().map([] { return 0.0; });
        }));
        return step(work::append_reads, "max_age, " + counted, count_reads);
    }

    /// Compacts a file that is at its `max_bytes`, while another thread writes 64 MiB/s to it.
    Result<void> compact_while_written(std::uint64_t keys) {
        for (const Work& work : {work::compact_time, work::compact_stall}) {
            SF_TRY(arena_.scratch().clear());
            SF_TRY(step(work, tools::counted(keys, "key"), [&]() -> Result<double> {
                const auto [took, stall] = SF_TRY(time_compaction(keys));
                return work.name == work::compact_time.name ? took.count() : stall.count();
            }));
        }
        return {};
    }

    Result<void> commit_to_new_keys(std::uint64_t keys) {
        return step(work::commit_memory, tools::counted(keys, "key"), [&]() -> Result<double> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            Batch batch;
            // A million of these make 37 MiB.
            const std::string payload(39, 'x');
            while (batch.size() < keys) batch.add(scattered_key(batch.size()), payload);
            SF_TRY(store.commit(batch));
            SF_TRY(store.close());
            return peak_mib();
        });
    }

    Result<void> commit_large_records(std::uint64_t size_bytes) {
        return step(work::commit_memory, tools::format_size(size_bytes), [&]() -> Result<double> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            Batch batch;
            const std::string payload(std::size_t{64} << 10, 'x');
            // One more record might pass the limit on a commit.
            while (batch.size_bytes() + 2 * payload.size() <= size_bytes) {
                batch.add(scattered_key(batch.size() % 16), payload);
            }
            SF_TRY(store.commit(batch));
            SF_TRY(store.close());
            return peak_mib();
        });
    }

private:
    Result<void> step(const Work& work, const std::string& setting,
                      const std::function<Result<double>()>& body) {
        if (!arena_.wants(work)) return {};
        const Method method = streamfile_method(options_);
        arena_.announce(work, {method.system, setting});
        arena_.record(work, method, {SF_TRY(in_child(body))}, setting);
        return {};
    }

    /// Appends the records from `first` up to `end` in one commit.
    static Result<void> commit(Store& store, Span records, std::uint64_t keys,
                               std::string_view payload) {
        Batch batch;
        for (std::uint64_t record = records.first; record < records.end; ++record) {
            batch.add(scattered_key(record % keys), payload);
        }
        SF_TRY(store.commit(batch));
        return check_not_interrupted();
    }

    /// Makes a closed file with `records` dealt to `keys` in turn.
    Result<void> fill(std::uint64_t keys, std::uint64_t records, std::string_view payload) {
        SF_TRY(in_child([&]() -> Result<double> {
            Store store = SF_TRY(Store::open(arena_.file(), options_));
            for (std::uint64_t first = 0; first < records; first += records_per_commit) {
                SF_TRY(commit(store, {first, std::min(first + records_per_commit, records)}, keys,
                              payload));
            }
            return store.close().map([] { return 0.0; });
        }));
        return {};
    }

    /// Does what `ssctl append` does with one line.
    Result<void> append_one(std::string_view key) {
        Store store = SF_TRY(Store::open(arena_.file(), {.io_path = options_.io_path}));
        SF_TRY(store.append(key, "y"));
        return store.close();
    }

    /// Returns how long the compaction took, and the longest commit meanwhile.
    Result<std::pair<Milliseconds, Milliseconds>> time_compaction(std::uint64_t keys) {
        Store store = SF_TRY(Store::open(arena_.file(), options_));
        SF_TRY(set_retention(store, {.max_bytes = limit_bytes_ / 16 * 15}));
        const std::uint64_t per_commit = std::max<std::uint64_t>((64 << 10) / payload_.size(), 1);
        const Seconds interval{static_cast<double>(per_commit * payload_.size()) / (64 << 20)};
        std::future<Result<Milliseconds>> compacted;
        Milliseconds stall{0};
        Clock::time_point due = Clock::now();
        for (std::uint64_t first = 0;; first += per_commit) {
            if (!compacted.valid() && first * payload_.size() >= 2 * limit_bytes_) {
                stall = {};
                compacted = std::async(std::launch::async, [&]() -> Result<Milliseconds> {
                    const Clock::time_point start = Clock::now();
                    SF_TRY(compact(store));
                    return Clock::now() - start;
                });
            }
            std::this_thread::sleep_until(due += std::chrono::ceil<Clock::duration>(interval));
            const Clock::time_point start = Clock::now();
            SF_TRY(commit(store, {first, first + per_commit}, keys, payload_));
            stall = std::max<Milliseconds>(stall, Clock::now() - start);
            if (compacted.valid() && compacted.wait_for(Seconds{0}) == std::future_status::ready) {
                return std::pair{SF_TRY(compacted.get()), stall};
            }
        }
    }

    Arena& arena_;
    StoreOptions options_;
    std::string payload_;
    std::uint64_t limit_bytes_;
};

}  // namespace

Result<void> measure_many_keys(Arena& arena) {
    ManyKeys many{arena};
    const std::uint64_t keys = arena.settings().keys;
    const auto share = [&](std::uint64_t parts) {
        return std::max<std::uint64_t>(keys / parts, 1);
    };
    SF_TRY(arena.run_turns(
        {work::one_key_read, work::one_key_memory},
        {[&] { return many.touch_one_key(keys); }, [&] { return many.touch_one_key(10 * keys); }}));
    SF_TRY(arena.run_turns(
        {work::worst_append},
        {[&] { return many.append_at_limit(100); }, [&] { return many.append_at_limit(share(5)); },
         [&] { return many.append_at_limit(2 * share(5)); }}));
    SF_TRY(arena.run_turns({work::full_disk},
                           {[&] { return many.recover_from_full_disk(2 * share(5)); }}));
    SF_TRY(arena.run_turns({work::append_reads},
                           {[&] { return many.append_with_nothing_due(share(5)); }}));
    SF_TRY(arena.run_turns({work::compact_time, work::compact_stall},
                           {[&] { return many.compact_while_written(share(50)); }}));
    return arena.run_turns({work::commit_memory},
                           {[&] { return many.commit_to_new_keys(keys); },
                            [&] {
                                return many.commit_large_records(std::min<std::uint64_t>(
                                    arena.settings().size_bytes, limits::commit_bytes));
                            }});
}

}  // namespace streamfile::bench
