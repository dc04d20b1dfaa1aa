#include "engine/io/memory_disk.hpp"

#include "format/try.hpp"

#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <set>

namespace streamfile::detail {
namespace {

/// What all handles of one file share.
struct Contents {
    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t changes = 0;
    std::string bytes;
    const File* lock_holder = nullptr;
    std::set<const File*> lock_wanters;

    void note_change() {
        ++changes;
        changed.notify_all();
    }
};

class MemoryWatch final : public Watch {
public:
    /// The mutex of the contents must be held.
    explicit MemoryWatch(std::shared_ptr<Contents> contents)
        : contents_(std::move(contents)), seen_(contents_->changes) {}

    [[nodiscard]] int descriptor() const override { return -1; }

    Result<void> wait(Instant deadline) override {
        std::unique_lock lock{contents_->mutex};
        contents_->changed.wait_until(lock, deadline, [&] { return contents_->changes != seen_; });
        seen_ = contents_->changes;
        return {};
    }

    void interrupt() override {
        const std::scoped_lock lock{contents_->mutex};
        contents_->note_change();
    }

private:
    std::shared_ptr<Contents> contents_;
    std::uint64_t seen_;
};

class MemoryFile final : public File {
public:
    explicit MemoryFile(std::shared_ptr<Contents> contents) : contents_(std::move(contents)) {}
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile() override {
        const std::scoped_lock lock{contents_->mutex};
        if (contents_->lock_holder == this) contents_->lock_holder = nullptr;
        contents_->lock_wanters.erase(this);
    }

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom /*from*/) override {
        const std::scoped_lock lock{contents_->mutex};
        if (to_bytes(offset) >= contents_->bytes.size()) return 0;
        return contents_->bytes.copy(into.data(), into.size(), to_bytes(offset));
    }

    Result<void> write(Offset offset, std::string_view bytes) override {
        const std::scoped_lock lock{contents_->mutex};
        extend_to(offset + bytes.size());
        bytes.copy(contents_->bytes.data() + to_bytes(offset), bytes.size());
        contents_->note_change();
        return {};
    }

    Result<void> sync() override { return {}; }

    Result<FileSize> size() override {
        const std::scoped_lock lock{contents_->mutex};
        return FileSize{Offset{contents_->bytes.size()}, contents_->bytes.size()};
    }

    Result<void> truncate(Offset end) override {
        const std::scoped_lock lock{contents_->mutex};
        contents_->bytes.resize(to_bytes(end));
        contents_->note_change();
        return {};
    }

    void allocate(Extent extent) override {
        const std::scoped_lock lock{contents_->mutex};
        extend_to(extent.end);
    }

    Result<bool> try_lock() override {
        const std::scoped_lock lock{contents_->mutex};
        if (contents_->lock_holder == nullptr) contents_->lock_holder = this;
        return contents_->lock_holder == this;
    }

    Result<void> unlock() override {
        const std::scoped_lock lock{contents_->mutex};
        if (contents_->lock_holder == this) contents_->lock_holder = nullptr;
        return {};
    }

    Result<void> want_lock(bool wanted) override {
        const std::scoped_lock lock{contents_->mutex};
        if (wanted) {
            contents_->lock_wanters.insert(this);
        } else {
            contents_->lock_wanters.erase(this);
        }
        return {};
    }

    Result<bool> lock_wanted() override {
        const std::scoped_lock lock{contents_->mutex};
        return contents_->lock_wanters.size() > contents_->lock_wanters.count(this);
    }

    std::unique_ptr<IoQueue> queue() override { return nullptr; }

    Result<std::unique_ptr<Watch>> watch() override {
        const std::scoped_lock lock{contents_->mutex};
        return std::make_unique<MemoryWatch>(contents_);
    }

    void announce() override {}

private:
    void extend_to(Offset end) {
        if (contents_->bytes.size() < to_bytes(end)) contents_->bytes.resize(to_bytes(end));
    }

    std::shared_ptr<Contents> contents_;
};

class MemoryDisk final : public Disk {
public:
    explicit MemoryDisk(std::uint64_t seed) : random_(seed) {}

    Result<std::shared_ptr<File>> open(const std::filesystem::path& path,
                                       const Options& /*options*/) override {
        const std::scoped_lock lock{mutex_};
        const auto found = files_.find(path);
        if (found == files_.end()) {
            return fail(ErrorCode::not_found, "{} does not exist", path.native());
        }
        return std::make_shared<MemoryFile>(found->second);
    }

    Result<void> create(const std::filesystem::path& path, std::string_view bytes) override {
        auto contents = std::make_shared<Contents>();
        contents->bytes = bytes;
        const std::scoped_lock lock{mutex_};
        if (files_.try_emplace(path, std::move(contents)).second) return {};
        return fail(ErrorCode::already_exists, "{} already exists", path.native());
    }

    Result<void> sync_directory_of(const std::filesystem::path& /*path*/) override { return {}; }

    Result<std::uint64_t> random() override {
        const std::scoped_lock lock{mutex_};
        return random_();
    }

private:
    std::mutex mutex_;
    std::map<std::filesystem::path, std::shared_ptr<Contents>> files_;
    std::mt19937_64 random_;
};

}  // namespace

std::shared_ptr<Disk> memory_disk(std::uint64_t seed) {
    return std::make_shared<MemoryDisk>(seed);
}

}  // namespace streamfile::detail
