#include "tests/support/tapped_disk.hpp"

#include "engine/io/descriptor.hpp"
#include "format/errors/try.hpp"

namespace streamfile::testing {
namespace {

using namespace detail;
using Call = TappedDisk::Call;

class TappedQueue final : public IoQueue {
public:
    TappedQueue(TappedDisk& disk, std::unique_ptr<IoQueue> real)
        : disk_(disk), real_(std::move(real)) {}

    void start_read(Offset offset, std::span<char> into, ReadFrom from,
                    std::uint64_t tag) override {
        const std::size_t size =
            disk_.failure(Call::read) != 0 ? 0 : allowed(Call::read, into.size());
        disk_.read_bytes += size;
        real_->start_read(offset, into.first(size), from, tag);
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

class TappedFile final : public ForwardingFile {
public:
    TappedFile(TappedDisk& disk, std::shared_ptr<File> real)
        : ForwardingFile(std::move(real)), disk_(disk) {}

    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override {
        disk_.before_read(to_bytes(offset));
        SF_TRY(enter(Call::read));
        if (from == ReadFrom::cache && disk_.is_cold) return 0;
        const std::size_t size = SF_TRY(ForwardingFile::read(offset, into, from));
        disk_.read_bytes += size;
        if (from == ReadFrom::device) {
            const Offset end =
                std::clamp(Offset{disk_.device_end_bytes.load()}, offset, offset + size);
            std::ranges::fill(into.subspan(end - offset), '\0');
        }
        return size;
    }
    Result<void> write(Offset offset, std::string_view bytes) override {
        disk_.before_change("write");
        Result<void> entered = enter(Call::write);
        SF_TRY(ForwardingFile::write(offset, entered ? bytes : bytes.substr(0, bytes.size() / 2)));
        return entered;
    }
    Result<void> sync() override {
        disk_.before_change("sync");
        SF_TRY(enter(Call::sync));
        ++disk_.syncs;
        return ForwardingFile::sync();
    }
    std::unique_ptr<IoQueue> queue() override {
        auto real = ForwardingFile::queue();
        return real ? std::make_unique<TappedQueue>(disk_, std::move(real)) : nullptr;
    }
    Result<Offset> truncate(Offset end) override {
        disk_.before_change("truncate");
        return ForwardingFile::truncate(end);
    }
    Result<void> punch(Extent extent) override {
        disk_.before_change("punch");
        return disk_.ignores_punches ? Result<void>{} : ForwardingFile::punch(extent);
    }

private:
    [[nodiscard]] Result<void> enter(Call call) const {
        if (const int number = disk_.failure(call))
            return system_failure(number, "use", "the file");
        return {};
    }

    TappedDisk& disk_;
};

}  // namespace

TappedDisk::FilePointer TappedDisk::wrap(FilePointer real) {
    return std::make_shared<TappedFile>(*this, std::move(real));
}

Result<void> TappedDisk::rename(const Path& from, const Path& to, CopyRole role) {
    before_change("rename");
    return ForwardingDisk::rename(from, to, role);
}

Result<void> TappedDisk::sync_directory_of(const Path& path) {
    before_change("sync directory");
    return ForwardingDisk::sync_directory_of(path);
}

}  // namespace streamfile::testing
