#pragma once

#include "tests/torture/fake_inode.hpp"

#include <functional>
#include <list>
#include <map>

namespace streamfile::testing {

class FakeFile;
class FakeProcess;

/// A simulated machine with one disk, whose random choices all come from one seed. It is for one
/// thread, and must outlive every call of its processes.
class FakeMachine {
public:
    /// No file grows past this.
    static constexpr std::uint64_t max_file_bytes = std::uint64_t{32} << 20;

    explicit FakeMachine(std::uint64_t seed);

    /// Is called before each I/O call of a process. It returns the `errno` value that the call
    /// fails with, or 0. It may kill processes, cut the power, and run other processes.
    using FaultHook = std::function<int(FakeProcess&, std::string_view action)>;
    std::shared_ptr<FakeProcess> start_process(FaultHook fault_hook = {});

    /// Kills all processes. Each unsynced change to the directory is kept or lost. Shared memory
    /// keeps all that was stored in it, and so may be ahead of the files.
    void cut_power();
    /// Takes away the shared memory, as deleting the lock file does. Those who have it keep it.
    void delete_lock_file() { shared_.reset(); }

    /// Returns a checksum of all writes so far and their offsets, for comparing two runs.
    [[nodiscard]] std::uint64_t trace() const { return trace_; }
    [[nodiscard]] std::string contents(const std::filesystem::path& path) const;

    /// The clock that sleeping on shared memory advances. Without one, there is no such memory.
    std::shared_ptr<detail::Clock> clock;
    std::function<void()> on_failed_sync = [] {};

private:
    friend FakeFile;
    friend FakeProcess;

    class Memory;

    struct Node {
        FakeInode inode;
        /// An in-memory disk with one empty file, whose locks serve as this file's locks.
        std::shared_ptr<detail::Disk> locks;
        /// The stretches that are mapped for reading, and by whom.
        std::list<std::pair<detail::Extent, const FakeProcess*>> held = {};
    };
    using Names = std::map<std::filesystem::path, std::shared_ptr<Node>>;

    /// Changes the directory atomically. Each name now leads to its node, or is removed if the node
    /// is null.
    void change_names(const Names& changed);

    Dice dice_;
    bool has_queues_;
    bool has_holes_;
    std::shared_ptr<void> shared_;
    Names names_;
    Names durable_names_;
    std::vector<Names> unsynced_names_;
    std::vector<std::weak_ptr<FakeProcess>> processes_;
    std::uint64_t trace_ = 0;
};

/// The disk as one simulated process sees it. Once the process is killed, all its calls fail and
/// change nothing.
class FakeProcess final : public detail::Disk, public std::enable_shared_from_this<FakeProcess> {
public:
    using Path = std::filesystem::path;

    FakeProcess(FakeMachine& machine, FakeMachine::FaultHook fault_hook)
        : machine_(machine), fault_hook_(std::move(fault_hook)) {}

    /// Kills the process. Some of its queued writes land, and then its locks are released.
    void kill();
    [[nodiscard]] bool is_alive() const { return is_alive_; }

    Result<std::shared_ptr<detail::File>> open(const Path& path,
                                               const StoreOptions& options) override;
    Result<void> create(const Path& path, std::string_view bytes) override;
    Result<std::shared_ptr<detail::File>> create_copy(const Path& path, const Path& original,
                                                      detail::CopyRole role) override;
    Result<void> rename(const Path& from, const Path& to, detail::CopyRole role) override;
    Result<void> remove(const Path& path) override;
    Result<Path> locate(const Path& path) override;
    Result<void> sync_directory_of(const Path& path) override;
    Result<std::unique_ptr<detail::SharedMemory>> share(const Path& location,
                                                        std::size_t size_bytes,
                                                        bool creates) override;
    Result<std::uint64_t> random() override;

private:
    friend FakeFile;

    /// Begins an I/O call. Runs the fault hook, and fails if that injects an error or if the
    /// process is dead.
    Result<void> enter(std::string_view action, const Path& path);
    Result<std::shared_ptr<FakeMachine::Node>> find(std::string_view action, const Path& path);

    FakeMachine& machine_;
    FakeMachine::FaultHook fault_hook_;
    bool is_alive_ = true;
    std::vector<std::weak_ptr<FakeFile>> files_;
};

}  // namespace streamfile::testing
