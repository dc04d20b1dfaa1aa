#include "tests/engine/tapped_disk.hpp"

#include "engine/io/descriptor.hpp"
#include "format/try.hpp"

namespace streamfile::testing {
namespace {

using namespace detail;
using Call = TappedDisk::Call;

class TappedQueue final : public IoQueue {
public:
    TappedQueue(TappedDisk& disk, std::unique_ptr<IoQueue> real)
        : disk_(disk), real_(std::move(real)) {}

    void start_read(Offset offset, std::span<char> into, std::uint64_t tag) override {
        const std::size_t size =
            disk_.failure(Call::read) != 0 ? 0 : allowed(Call::read, into.size());
        disk_.read_bytes += size;
        real_->start_read(offset, into.first(size), tag);
    }
    void start_write(Offset offset, std::string_view bytes, std::uint64_t tag) override {
        real_->start_write(offset, bytes.substr(0, allowed(Call::write, bytes.size())), tag);
    }
    Completion wait() override { return real_->wait(); }

private:
    std::size_t allowed(Call call, std::size_t size) {
        ++disk_.queued_requests;
        return disk_.shortens_requests || disk_.failure(call) != 0 ? std::min(size, page_bytes)
                                                                   : size;
    }

    TappedDisk& disk_;
    std::unique_ptr<IoQueue> real_;
};

class TappedFile final : public File {
public:
    TappedFile(TappedDisk& disk, std::shared_ptr<File> real)
        : disk_(disk), real_(std::move(real)) {}

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override {
        SF_TRY(enter(Call::read));
        if (from == ReadFrom::cache && disk_.is_cold) return 0;
        const std::size_t size = SF_TRY(real_->read(offset, into, from));
        disk_.read_bytes += size;
        if (from == ReadFrom::device) {
            const Offset end =
                std::clamp(Offset{disk_.device_end_bytes.load()}, offset, offset + size);
            std::ranges::fill(into.subspan(end - offset), '\0');
        }
        return size;
    }
    Result<void> write(Offset offset, std::string_view bytes) override {
        Result<void> entered = enter(Call::write);
        SF_TRY(real_->write(offset, entered ? bytes : bytes.substr(0, bytes.size() / 2)));
        return entered;
    }
    Result<void> sync() override {
        SF_TRY(enter(Call::sync));
        ++disk_.syncs;
        return real_->sync();
    }
    std::unique_ptr<IoQueue> queue() override {
        auto real = real_->queue();
        return real ? std::make_unique<TappedQueue>(disk_, std::move(real)) : nullptr;
    }

    Result<FileSize> size() override { return real_->size(); }
    Result<void> truncate(Offset end) override { return real_->truncate(end); }
    void allocate(Extent extent) override { real_->allocate(extent); }
    Result<bool> try_lock() override { return real_->try_lock(); }
    Result<void> unlock() override { return real_->unlock(); }
    Result<void> want_lock(bool wanted) override { return real_->want_lock(wanted); }
    Result<bool> lock_wanted() override { return real_->lock_wanted(); }
    Result<std::unique_ptr<Watch>> watch() override { return real_->watch(); }
    void announce() override { real_->announce(); }

private:
    [[nodiscard]] Result<void> enter(Call call) const {
        if (const int number = disk_.failure(call))
            return system_failure(number, "use", "the file");
        return {};
    }

    TappedDisk& disk_;
    std::shared_ptr<File> real_;
};

}  // namespace

Result<std::shared_ptr<File>> TappedDisk::open(const std::filesystem::path& path,
                                               const Options& options) {
    return std::make_shared<TappedFile>(*this, SF_TRY(real_->open(path, options)));
}

}  // namespace streamfile::testing
