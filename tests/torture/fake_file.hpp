#pragma once

#include "tests/support/forwarding_disk.hpp"
#include "tests/torture/fake_machine.hpp"

namespace streamfile::testing {

/// An open file of a `FakeProcess`. A write lands in two pieces, with a possible fault between
/// them. Queued requests complete in any order, and may transfer only part of their bytes.
class FakeFile final : public ForwardingFile {
public:
    FakeFile(std::shared_ptr<FakeProcess> process, std::shared_ptr<FakeMachine::Node> node,
             std::filesystem::path path, const StoreOptions& options);

    /// Does what the kernel does when the process dies: some of the queued writes land, and the
    /// file's locks are released.
    void close_on_kill();

    Result<std::size_t> read(Offset offset, std::span<char> into, detail::ReadFrom from) override;
    Result<void> write(Offset offset, std::string_view bytes) override;
    Result<void> sync() override;
    Result<detail::FileSize> size() override;
    Result<Offset> truncate(Offset end) override;
    void allocate(Extent extent) override;
    Result<void> reserve(Extent extent) override;
    Result<std::unique_ptr<detail::MappedStretch>> map(Extent extent, Offset unused) override;
    std::unique_ptr<detail::HeldStretch> hold(Extent extent) override;
    Result<std::optional<Extent>> find_held(Extent extent) override;
    Result<void> punch(Extent extent) override;
    Offset skip_zeros(Offset offset) override;
    Result<std::uint64_t> free_bytes() override;
    Result<detail::PathState> state_of(const std::filesystem::path& path) override;
    Result<bool> is_locked() override;
    Result<bool> try_lock() override;
    Result<void> unlock() override;
    Result<void> want_lock(bool wanted) override;
    Result<bool> lock_wanted() override;
    Result<bool> claim(detail::Claim claim, detail::ClaimMode mode) override;
    std::unique_ptr<detail::IoQueue> queue() override;

private:
    class Queue;
    class Stretch;
    class Held;

    struct Request {
        const Queue* queue = nullptr;
        Offset offset{};
        std::span<char> into;
        std::string_view bytes;
        std::uint64_t tag = 0;
        detail::ReadFrom from = detail::ReadFrom::anywhere;
    };

    Result<void> enter(std::string_view action) { return process_->enter(action, path_); }
    Result<void> enter_to_change(std::string_view action, Offset end = {});
    [[nodiscard]] Dice& dice() const { return process_->machine_.dice_; }
    /// A stretch that overlaps `extent`, and that a living process holds.
    [[nodiscard]] std::optional<Extent> held_in(Extent extent) const;
    void land(Offset offset, std::string_view bytes);
    detail::IoQueue::Completion complete_any(const Queue& queue);

    std::shared_ptr<FakeProcess> process_;
    std::shared_ptr<FakeMachine::Node> node_;
    std::filesystem::path path_;
    bool is_read_only_;
    std::uint64_t reported_failures_;
    std::vector<Request> in_flight_;
};

}  // namespace streamfile::testing
