#include "engine/io/memory_disk.hpp"

#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"

#include <map>
#include <random>
#include <set>

namespace streamfile::detail {
namespace {

/// The mutex that guards a whole disk, and a count of the changes to its files. A change to any
/// file wakes all watches.
struct Changes {
    Mutex mutex;
    Condition changed;
    std::uint64_t count SF_GUARDED_BY(mutex) = 0;

    void note() SF_REQUIRES(mutex) {
        ++count;
        changed.notify_all();
    }
};

/// What all handles of one file share.
struct Contents {
    std::string bytes;
    const File* lock_holder = nullptr;
    std::set<const File*> lock_wanters;
    std::map<Claim, std::map<const File*, ClaimMode>> claims;
};

class MemoryWatch final : public Watch {
public:
    /// The first `wait` returns once the count of changes differs from `seen`.
    MemoryWatch(std::shared_ptr<Changes> changes, std::uint64_t seen)
        : changes_(std::move(changes)), seen_(seen) {}

    [[nodiscard]] int descriptor() const override { return -1; }

    Result<Events> wait(Instant deadline) override {
        const Lock lock{changes_->mutex};
        changes_->changed.wait_until(
            changes_->mutex,
            [&]() SF_REQUIRES(changes_->mutex) { return changes_->count != seen_; }, deadline);
        // Every change counts as an interrupt, so that nothing ever mutes this watch.
        return Events{.was_interrupted = std::exchange(seen_, changes_->count) != changes_->count};
    }

    Result<void> set_muted(bool /*is_muted*/) override { return {}; }

    void interrupt() override {
        const Lock lock{changes_->mutex};
        changes_->note();
    }

    Result<void> follow(const std::filesystem::path& /*path*/) override { return {}; }
    void watch_path(const std::filesystem::path& /*path*/) override {}

private:
    const std::shared_ptr<Changes> changes_;
    std::uint64_t seen_ SF_GUARDED_BY(changes_->mutex);
};

class MemoryFile final : public File {
public:
    MemoryFile(std::shared_ptr<Changes> changes, std::shared_ptr<Contents> contents)
        : changes_(std::move(changes)), contents_(std::move(contents)) {}
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile() override {
        const Lock lock{changes_->mutex};
        if (contents_->lock_holder == this) contents_->lock_holder = nullptr;
        contents_->lock_wanters.erase(this);
        for (auto& [claim, holders] : contents_->claims) holders.erase(this);
    }

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom /*from*/) override {
        const Lock lock{changes_->mutex};
        if (to_bytes(offset) >= contents_->bytes.size()) return 0;
        return contents_->bytes.copy(into.data(), into.size(), to_bytes(offset));
    }

    Result<void> write(Offset offset, std::string_view bytes) override {
        const Lock lock{changes_->mutex};
        extend_to(offset + bytes.size());
        bytes.copy(contents_->bytes.data() + to_bytes(offset), bytes.size());
        changes_->note();
        return {};
    }

    Result<void> sync() override { return {}; }

    Result<FileSize> size() override {
        const Lock lock{changes_->mutex};
        return FileSize{Offset{contents_->bytes.size()}, contents_->bytes.size()};
    }

    Result<Offset> truncate(Offset end) override {
        const Lock lock{changes_->mutex};
        contents_->bytes.resize(to_bytes(end));
        changes_->note();
        return end;
    }

    void allocate(Extent extent) override {
        const Lock lock{changes_->mutex};
        extend_to(extent.end);
    }

    Result<void> reserve(Extent /*extent*/) override { return {}; }

    Result<std::unique_ptr<MappedStretch>> map(Extent /*extent*/, Offset /*unused*/) override {
        return nullptr;
    }
    std::unique_ptr<HeldStretch> hold(Extent /*extent*/) override { return nullptr; }
    Result<std::optional<Extent>> find_held(Extent /*extent*/) override { return std::nullopt; }

    /// This disk has no holes, so only compaction gives memory back.
    Result<void> punch(Extent /*extent*/) override { return {}; }
    Offset skip_zeros(Offset offset) override { return offset; }
    Result<std::uint64_t> free_bytes() override { return max_number; }

    /// Always returns `unchanged`, because no other program can delete or replace a file on this
    /// disk. Compaction can replace one, but handles learn of that from the file's slots.
    Result<PathState> state_of(const std::filesystem::path& /*path*/) override {
        return PathState::unchanged;
    }

    Result<bool> try_lock() override {
        const Lock lock{changes_->mutex};
        if (contents_->lock_holder == nullptr) contents_->lock_holder = this;
        return contents_->lock_holder == this;
    }

    Result<void> unlock() override {
        const Lock lock{changes_->mutex};
        if (contents_->lock_holder == this) contents_->lock_holder = nullptr;
        return {};
    }

    Result<bool> is_locked() override {
        const Lock lock{changes_->mutex};
        return contents_->lock_holder != nullptr && contents_->lock_holder != this;
    }

    Result<bool> has_orphaned_writes() override { return false; }

    Result<void> want_lock(bool wanted) override {
        const Lock lock{changes_->mutex};
        if (wanted) {
            contents_->lock_wanters.insert(this);
        } else {
            contents_->lock_wanters.erase(this);
        }
        return {};
    }

    Result<bool> lock_wanted() override {
        const Lock lock{changes_->mutex};
        return contents_->lock_wanters.size() > contents_->lock_wanters.count(this);
    }

    Result<bool> claim(Claim claim, ClaimMode mode) override {
        const Lock lock{changes_->mutex};
        auto& holders = contents_->claims[claim];
        for (const auto& [holder, held] : holders) {
            if (holder != this && std::min(mode, held) != ClaimMode::none &&
                std::max(mode, held) == ClaimMode::exclusive) {
                return false;
            }
        }
        holders[this] = mode;
        return true;
    }

    std::unique_ptr<IoQueue> queue() override { return nullptr; }

    Result<std::unique_ptr<Watch>> watch() override {
        const Lock lock{changes_->mutex};
        return std::make_unique<MemoryWatch>(changes_, changes_->count);
    }

    void announce() override {}

private:
    void extend_to(Offset end) SF_REQUIRES(changes_->mutex) {
        if (contents_->bytes.size() < to_bytes(end)) contents_->bytes.resize(to_bytes(end));
    }

    const std::shared_ptr<Changes> changes_;
    /// The pointer never changes. The mutex guards what it points to.
    std::shared_ptr<Contents> contents_ SF_GUARDED_BY(changes_->mutex);
};

class MemoryDisk final : public Disk {
public:
    Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                       const StoreOptions& /*options*/) override {
        const Lock lock{changes_->mutex};
        const auto found = files_.find(path);
        if (found == files_.end()) return missing(path);
        return std::make_shared<MemoryFile>(changes_, found->second);
    }

    Result<void> create(const std::filesystem::path& path, std::string_view bytes) override {
        auto contents = std::make_shared<Contents>();
        contents->bytes = bytes;
        const Lock lock{changes_->mutex};
        if (files_.try_emplace(path, std::move(contents)).second) return {};
        return taken(path);
    }

    Result<std::shared_ptr<File>> create_copy(const std::filesystem::path& path,
                                              const std::filesystem::path& /*original*/,
                                              CopyRole /*role*/) override {
        SF_TRY(create(path, {}));
        return open(path, {});
    }

    Result<void> rename(const std::filesystem::path& from, const std::filesystem::path& to,
                        CopyRole role) override {
        const Lock lock{changes_->mutex};
        if (!files_.contains(from)) return missing(from);
        if (role == CopyRole::separate && files_.contains(to)) return taken(to);
        files_[to] = files_.extract(from).mapped();
        changes_->note();
        return {};
    }

    Result<void> remove(const std::filesystem::path& path) override {
        const Lock lock{changes_->mutex};
        files_.erase(path);
        return {};
    }

    Result<std::filesystem::path> locate(const std::filesystem::path& path) override {
        const Lock lock{changes_->mutex};
        if (!files_.contains(path)) return missing(path);
        return path;
    }

    Result<void> sync_directory_of(const std::filesystem::path& /*path*/) override { return {}; }

    Result<std::unique_ptr<SharedMemory>> share(const std::filesystem::path& /*location*/,
                                                std::size_t /*size_bytes*/,
                                                bool /*creates*/) override {
        return nullptr;
    }

    Result<std::uint64_t> random() override {
        const Lock lock{changes_->mutex};
        return random_();
    }

private:
    static tl::unexpected<Error> missing(const std::filesystem::path& path) {
        return fail(ErrorCode::not_found, "{} does not exist", path.native());
    }
    static tl::unexpected<Error> taken(const std::filesystem::path& path) {
        return fail(ErrorCode::already_exists, "{} already exists", path.native());
    }

    const std::shared_ptr<Changes> changes_ = std::make_shared<Changes>();
    std::map<std::filesystem::path, std::shared_ptr<Contents>> files_
        SF_GUARDED_BY(changes_->mutex);
    std::mt19937_64 random_ SF_GUARDED_BY(changes_->mutex){0};
};

}  // namespace

std::shared_ptr<Disk> memory_disk() {
    return std::make_shared<MemoryDisk>();
}

}  // namespace streamfile::detail
