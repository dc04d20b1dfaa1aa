#include "tests/torture/fake_inode.hpp"

namespace streamfile::testing {
namespace {

constexpr std::uint64_t sector_bytes = 512;
using detail::page_bytes;

void put(std::string& image, std::uint64_t offset, std::string_view bytes) {
    if (image.size() < offset + bytes.size()) image.resize(offset + bytes.size());
    bytes.copy(image.data() + offset, bytes.size());
}

}  // namespace

std::size_t FakeInode::read(std::uint64_t offset, std::span<char> into, detail::ReadFrom from) {
    if (offset >= cached_.size()) return 0;
    if (from == detail::ReadFrom::device) {
        const std::uint64_t start = offset / page_bytes * page_bytes;
        const std::uint64_t end = (offset + into.size() + page_bytes - 1) / page_bytes * page_bytes;
        put(cached_, start, std::string_view{sent_}.substr(start, end - start));
    }
    return cached_.copy(into.data(), into.size(), offset);
}

void FakeInode::write(std::uint64_t offset, std::string_view bytes) {
    if (!bytes.empty()) change(Change::Kind::write, offset, std::string{bytes});
}

void FakeInode::resize(std::uint64_t size) {
    change(Change::Kind::resize, size, {});
}

void FakeInode::punch(std::uint64_t offset, std::uint64_t size) {
    punched_end_ = std::max(punched_end_, offset + size);
    size = std::min(size, detail::excess(cached_.size(), offset));
    punched_bytes_ += size;
    if (size > 0) change(Change::Kind::punch, offset, std::string(size, '\0'));
}

void FakeInode::change(Change::Kind kind, std::uint64_t offset, std::string bytes) {
    for (std::string* image : {&cached_, &sent_}) {
        kind == Change::Kind::resize ? image->resize(offset) : put(*image, offset, bytes);
    }
    unsynced_.push_back({kind, offset, std::move(bytes), cached_.size()});
}

void FakeInode::sync() {
    for (const Change& one : std::exchange(unsynced_, {})) {
        one.kind == Change::Kind::resize ? durable_.resize(one.offset)
                                         : put(durable_, one.offset, one.bytes);
    }
}

void FakeInode::fail_sync(Dice& dice) {
    land_in_part(dice, false);
    sent_ = durable_;
    ++failed_syncs_;
}

void FakeInode::lose_power(Dice& dice) {
    land_in_part(dice, true);
    cached_ = sent_ = durable_;
}

void FakeInode::land_in_part(Dice& dice, bool may_lose_size) {
    // The odds range from a device that keeps every sector to one that keeps none.
    const auto lost_one_in = dice.pick<std::uint64_t>({0, 1, 2, 5, 30});
    const auto garbage_one_in = dice.pick<std::uint64_t>({0, 0, 3, 30});
    std::uint64_t size = may_lose_size ? durable_.size() : cached_.size();
    const bool keeps_last_size = dice.one_in(2);
    for (Change& one : std::exchange(unsynced_, {})) {
        if (may_lose_size && (keeps_last_size || dice.one_in(3))) size = one.size_after;
        if (one.kind == Change::Kind::resize) {
            if (!may_lose_size || dice.one_in(2)) durable_.resize(one.offset);
            continue;
        }
        for (std::uint64_t done = 0; done < one.bytes.size();) {
            const std::uint64_t at = one.offset + done;
            const std::span sector = std::span{one.bytes}.subspan(done).first(
                std::min(sector_bytes - at % sector_bytes, one.bytes.size() - done));
            done += sector.size();
            if (one.kind == Change::Kind::write && dice.one_in(garbage_one_in)) {
                std::uint64_t state = dice.any();
                for (char& byte : sector) {
                    state = state * 6364136223846793005 + 1442695040888963407;
                    byte = static_cast<char>(state >> 56);
                }
            }
            if (!dice.one_in(lost_one_in)) put(durable_, at, {sector.data(), sector.size()});
        }
    }
    durable_.resize(size);
}

}  // namespace streamfile::testing
