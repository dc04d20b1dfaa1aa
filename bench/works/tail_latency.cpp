#include "bench/harness/child_process.hpp"
#include "bench/harness/raw_file.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <streamfile/app.hpp>

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

namespace streamfile::bench {
namespace {

constexpr Clock::duration tail_interval = std::chrono::microseconds{500};

/// Measures the latency from an append in this process to a follower in another. Each payload
/// carries the time at which it was offered.
class Tail {
public:
    Tail(const Arena& arena, bool spins)
        : arena_(arena),
          spins_(spins),
          workload_(arena.settings().record_bytes, 1),
          count_(std::max<Clock::rep>(arena.settings().duration / tail_interval, 1)) {}

    Result<Sample> to_handler() {
        StoreOptions options = arena_.settings().store;
        options.durability = Durability::written;
        const ChildProcess child = SF_TRY(start([&](const Ready& ready) -> Result<void> {
            App app{"ssbench"};
            app.broker(FileBroker{arena_.file(), {.store = options}})
                .subscribe(workload_.key(0),
                           [&](const Record& record) {
                               if (arrive(record.payload)) app.request_stop();
                               return ack();
                           })
                .visibility(Durability::written)
                .spin(std::chrono::seconds{spins_ ? 1 : 0});
            SF_TRY(app.start());
            SF_TRY(ready());
            return app.wait();
        }));
        return append_for(child, options);
    }

    Result<Sample> to_reader(StoreOptions options) {
        options.durability = Durability::written;
        // The start of a file is never mapped.
        SF_TRY(SF_TRY(Store::open(arena_.file(), options))
                   .append("padding", std::string(2 * chunk_bytes, 'x')));
        const ChildProcess child = SF_TRY(start([&](const Ready& ready) -> Result<void> {
            const Store store = SF_TRY(Store::open(arena_.file(), options));
            Reader reader = SF_TRY(store.read(workload_.key(0), Position::end(),
                                              {.spin = std::chrono::seconds{spins_ ? 1 : 0}}));
            SF_TRY(ready());
            while (true) {
                const std::optional<Record> record = SF_TRY(reader.next(std::chrono::hours{1}));
                if (record && arrive(record->payload)) return {};
            }
        }));
        return append_for(child, options);
    }

    Result<Sample> bare() {
        const RawFile file = SF_TRY(RawFile::open(arena_.file(), O_WRONLY | O_CREAT | O_EXCL));
        const ChildProcess child = SF_TRY(start([&](const Ready& ready) { return follow(ready); }));
        return offer(child, [&](std::uint64_t record, std::string_view payload) {
            return file.write(record * payload.size(), payload);
        });
    }

private:
    using Ready = std::function<Result<void>()>;

    /// Starts a child process that runs `read`. Returns once `read` has called its `Ready`
    /// argument.
    Result<ChildProcess> start(const std::function<Result<void>(const Ready&)>& read) {
        ChildProcess child =
            SF_TRY(ChildProcess::start([&](const ChildProcess::Parent& parent) -> Result<void> {
                latencies_.reserve(count_);
                SF_TRY(read([&] { return parent.send(true); }));
                if (latencies_.size() == count_ && is_as_written_) {
                    return parent.send(percentiles(latencies_));
                }
                return detail::fail(ErrorCode::damaged, "a reader did not get what was written");
            }));
        SF_TRY(child.receive<bool>());
        return child;
    }

    Result<Sample> append_for(const ChildProcess& child, const StoreOptions& options) {
        Store store = SF_TRY(Store::open(arena_.file(), options));
        return offer(child, [&](std::uint64_t, std::string_view payload) -> Result<void> {
            SF_TRY(store.append(workload_.key(0), payload));
            return {};
        });
    }

    Result<void> follow(const Ready& ready) {
        const RawFile file = SF_TRY(RawFile::open(arena_.file(), O_RDONLY));
        const detail::Descriptor changes{::inotify_init1(IN_CLOEXEC)};
        if (!changes ||
            (!spins_ && ::inotify_add_watch(changes.get(), arena_.file().c_str(), IN_MODIFY) < 0)) {
            return file.failure(errno, "watch");
        }
        SF_TRY(ready());
        std::string payload(workload_.record_bytes(), '\0');
        for (std::array<char, 1024> events{};;) {
            if (!spins_ && ::read(changes.get(), events.data(), events.size()) < 0) {
                return file.failure(errno, "watch");
            }
            while (SF_TRY(file.read(latencies_.size() * payload.size(), payload)).size() ==
                   payload.size()) {
                if (arrive(payload)) return {};
            }
        }
    }

    /// Records the latency of a payload that has arrived. Returns true if it is the last one.
    bool arrive(std::string_view payload) {
        const Clock::time_point now = Clock::now();
        Clock::time_point offered;
        std::memcpy(&offered, payload.data(), sizeof offered);
        is_as_written_ &= workload_.payload(latencies_.size()).substr(sizeof offered) ==
                          payload.substr(sizeof offered);
        latencies_.push_back(now - offered);
        return latencies_.size() == count_;
    }

    Result<Sample> offer(
        const ChildProcess& child,
        const std::function<Result<void>(std::uint64_t, std::string_view)>& append) {
        Feed feed{workload_, {.records = count_, .interval = tail_interval}};
        std::string payload{workload_.payload(0)};
        SF_TRY(feed.run([&](Span records, std::size_t) {
            const Clock::time_point offered = feed.offered_at();
            std::memcpy(payload.data(), &offered, sizeof offered);
            Result<void> appended = append(records.first, payload);
            payload = workload_.payload(records.end);
            return appended;
        }));
        return child.receive<Sample>();
    }

    const Arena& arena_;
    bool spins_;
    Workload workload_;
    std::uint64_t count_;
    // These are used only in the reader's process.
    std::vector<Clock::duration> latencies_;
    bool is_as_written_ = true;
};

}  // namespace

Result<void> measure_tail_latency(Arena& arena) {
    for (const bool spins : {false, true}) {
        Tail tail{arena, spins};
        SF_TRY(arena.run_turns(
            spins ? work::tail_latency_spin : work::tail_latency,
            {{streamfile_method(arena.settings().store), [&] { return tail.to_handler(); }},
             {{"raw", spins ? "pwrite, pread" : "pwrite, inotify"}, [&] { return tail.bare(); }}}));
    }
    Tail tail{arena, true};
    const StoreOptions plain = arena.settings().store;
    StoreOptions mapped = plain;
    mapped.mapped = true;
    return arena.run_turns(work::reader_spin,
                           {{streamfile_method(plain), [&] { return tail.to_reader(plain); }},
                            {streamfile_method(mapped), [&] { return tail.to_reader(mapped); }},
                            {{"raw", "pwrite, pread"}, [&] { return tail.bare(); }}});
}

}  // namespace streamfile::bench
