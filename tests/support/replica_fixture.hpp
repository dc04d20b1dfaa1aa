#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/replica/replicate.hpp"
#include "tests/support/engine_fixture.hpp"

#include <thread>

namespace streamfile::testing {

/// The pieces of a replica in a folder, oldest first.
inline std::vector<std::filesystem::path> pieces_in(const std::filesystem::path& place) {
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator{place}) {
        if (entry.path().extension() == ".piece") found.push_back(entry.path());
    }
    std::ranges::sort(found);
    return found;
}

/// A replicator on a thread of its own.
class RunningReplicator {
public:
    RunningReplicator(const std::filesystem::path& file, const std::filesystem::path& place,
                      ReplicateOptions options, const detail::Environment& environment = {})
        : thread_([=, this](const std::stop_token& stop) mutable {
              options.stop = stop;
              options.log = log.sink();
              options.on_status = [&](const ReplicaStatus& status) {
                  const detail::Lock lock{mutex_};
                  status_ = status;
                  ++reports;
              };
              result_ = detail::replicate(file, place, options, environment);
              has_ended = true;
          }) {}

    [[nodiscard]] ReplicaStatus status() const {
        const detail::Lock lock{mutex_};
        return status_;
    }
    /// Waits until a commit at or after this time can be restored.
    void await(Timestamp time) const {
        eventually([&] { return status().restorable >= time; });
    }
    Result<void> stop() {
        thread_.request_stop();
        thread_.join();
        return result_;
    }

    KeptLog log;
    std::atomic<std::uint64_t> reports{0};
    std::atomic<bool> has_ended{false};

private:
    mutable detail::Mutex mutex_;
    ReplicaStatus status_ SF_GUARDED_BY(mutex_);
    Result<void> result_;
    std::jthread thread_;
};

/// The fixture of the tests of replication. `place` does not exist yet.
class Replica : public Engine {
protected:
    static Timestamp now() { return std::chrono::system_clock::now(); }

    /// Appends a record, and returns a time between this commit and the next.
    static Timestamp append(Store& store, std::string_view payload) {
        must(store.append("k", payload));
        return now();
    }
    Result<void> try_ship(ReplicateOptions options = {}) {
        options.once = true;
        options.log = log.sink();
        return detail::replicate(path, place, options, {.disk = disk, .tuning = tuning});
    }
    void ship(const ReplicateOptions& options = {}) { must(try_ship(options)); }

    /// Restores to `copy`, in place of what was there, and checks it with `verify`.
    Result<Restored> try_restore(std::optional<Timestamp> at = {}) {
        std::filesystem::remove(copy);
        Result<Restored> restored = restore(place, copy, {.at = at});
        EXPECT_EQ(exists(copy), restored.has_value());
        if (restored) {
            EXPECT_THAT(must(verify(open_copy())).damage, ::testing::IsEmpty());
        }
        return restored;
    }
    [[nodiscard]] Store open_copy() const { return must(Store::open(copy, {.read_only = true})); }
    /// Restores, and returns the payloads of the key `k` end to end.
    std::string restored(std::optional<Timestamp> at = {}) {
        must(try_restore(at));
        std::string payloads;
        Reader reader = must(open_copy().read("k"));
        while (const auto record = must(reader.next())) payloads += record->payload;
        return payloads;
    }
    [[nodiscard]] std::size_t generations() const {
        return std::ranges::count_if(std::filesystem::directory_iterator{place},
                                     [](const auto& entry) { return entry.is_directory(); });
    }

    std::filesystem::path place = directory / "replica";
    std::filesystem::path copy = directory / "copy.ss";
    KeptLog log;
};

}  // namespace streamfile::testing
