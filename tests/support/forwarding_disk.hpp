#pragma once

#include "engine/io/disk.hpp"
#include "format/errors/try.hpp"

// A file and a disk that pass every call on, for tests to override the calls that they care about.
namespace streamfile::testing {

class ForwardingFile : public detail::File {
public:
    using Extent = detail::Extent;
    using Offset = detail::Offset;

    explicit ForwardingFile(std::shared_ptr<File> real) : real_(std::move(real)) {}

    Result<std::size_t> read(Offset offset, std::span<char> into, detail::ReadFrom from) override {
        return real_->read(offset, into, from);
    }
    Result<void> write(Offset offset, std::string_view bytes) override {
        return real_->write(offset, bytes);
    }
    Result<void> sync() override { return real_->sync(); }
    Result<detail::FileSize> size() override { return real_->size(); }
    Result<Offset> truncate(Offset end) override { return real_->truncate(end); }
    void allocate(Extent extent) override { real_->allocate(extent); }
    Result<void> reserve(Extent extent) override { return real_->reserve(extent); }
    Result<std::unique_ptr<detail::MappedStretch>> map(Extent extent, Offset unused) override {
        return real_->map(extent, unused);
    }
    std::unique_ptr<detail::HeldStretch> hold(Extent extent) override {
        return real_->hold(extent);
    }
    Result<std::optional<Extent>> find_held(Extent extent) override {
        return real_->find_held(extent);
    }
    Result<void> punch(Extent extent) override { return real_->punch(extent); }
    Offset skip_zeros(Offset offset) override { return real_->skip_zeros(offset); }
    Result<std::uint64_t> free_bytes() override { return real_->free_bytes(); }
    Result<detail::PathState> state_of(const std::filesystem::path& path) override {
        return real_->state_of(path);
    }
    Result<bool> is_locked() override { return real_->is_locked(); }
    Result<bool> has_orphaned_writes() override { return real_->has_orphaned_writes(); }
    Result<bool> try_lock() override { return real_->try_lock(); }
    Result<void> unlock() override { return real_->unlock(); }
    Result<void> want_lock(bool wanted) override { return real_->want_lock(wanted); }
    Result<bool> lock_wanted() override { return real_->lock_wanted(); }
    Result<bool> claim(detail::Claim claim, detail::ClaimMode mode) override {
        return real_->claim(claim, mode);
    }
    std::unique_ptr<detail::IoQueue> queue() override { return real_->queue(); }
    Result<std::unique_ptr<detail::Watch>> watch() override { return real_->watch(); }
    void announce() override { real_->announce(); }

private:
    std::shared_ptr<File> real_;
};

class ForwardingDisk : public detail::Disk {
public:
    using Path = std::filesystem::path;
    using FilePointer = std::shared_ptr<detail::File>;

    explicit ForwardingDisk(std::shared_ptr<Disk> real) : real_(std::move(real)) {}

    Result<FilePointer> open(const Path& path, const StoreOptions& options) override {
        return wrap(SF_TRY(real_->open(path, options)));
    }
    Result<void> create(const Path& path, std::string_view bytes) override {
        return real_->create(path, bytes);
    }
    Result<FilePointer> create_copy(const Path& path, const Path& original,
                                    detail::CopyRole role) override {
        return wrap(SF_TRY(real_->create_copy(path, original, role)));
    }
    Result<void> rename(const Path& from, const Path& to, detail::CopyRole role) override {
        return real_->rename(from, to, role);
    }
    Result<void> remove(const Path& path) override { return real_->remove(path); }
    Result<Path> locate(const Path& path) override { return real_->locate(path); }
    Result<void> sync_directory_of(const Path& path) override {
        return real_->sync_directory_of(path);
    }
    Result<std::unique_ptr<detail::SharedMemory>> share(const Path& location,
                                                        std::size_t size_bytes,
                                                        bool creates) override {
        return real_->share(location, size_bytes, creates);
    }
    [[nodiscard]] bool has_real_files() const override { return real_->has_real_files(); }
    Result<std::uint64_t> random() override { return real_->random(); }

private:
    virtual FilePointer wrap(FilePointer real) = 0;

    std::shared_ptr<Disk> real_;
};

}  // namespace streamfile::testing
