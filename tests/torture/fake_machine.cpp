#include "tests/torture/fake_machine.hpp"

#include "engine/io/descriptor.hpp"
#include "engine/io/memory_disk.hpp"
#include "tests/torture/fake_file.hpp"

#include <cstdlib>
#include <cstring>

namespace streamfile::testing {
namespace {

using namespace detail;

template <class Names>
void rename_in(const Names& changed, Names& names) {
    for (const auto& [path, node] : changed) {
        names[path] = node;
        if (!node) names.erase(path);
    }
}

std::shared_ptr<void> zeroed_pages(std::size_t size_bytes) {
    std::shared_ptr<void> pages{std::aligned_alloc(page_bytes, size_bytes), &std::free};
    std::memset(pages.get(), 0, size_bytes);
    return pages;
}

}  // namespace

/// Shared memory on which nobody sleeps, since only one process runs at a time.
class FakeMachine::Memory final : public SharedMemory {
public:
    Memory(FakeMachine& machine, std::shared_ptr<FakeProcess> process, std::size_t size_bytes)
        : machine_(machine), process_(std::move(process)), size_bytes_(size_bytes) {}

    void* address() override {
        // The code of a killed process runs on until it has unwound, and must change nothing.
        if (!process_->is_alive() && !scratch_) scratch_ = zeroed_pages(size_bytes_);
        return scratch_ ? scratch_.get() : pages_.get();
    }
    bool is_current() override { return pages_ == machine_.shared_; }
    Result<bool> try_claim(std::size_t /*number*/) override { return true; }
    Result<void> sleep(Word& /*word*/, std::uint32_t /*expected*/, std::uint32_t /*bits*/,
                       Instant deadline) override {
        machine_.clock->sleep_until(deadline);
        return {};
    }
    bool wake(Word& /*word*/, std::uint32_t /*bits*/) override { return false; }

private:
    FakeMachine& machine_;
    std::shared_ptr<FakeProcess> process_;
    std::size_t size_bytes_;
    std::shared_ptr<void> pages_ = machine_.shared_;
    std::shared_ptr<void> scratch_;
};

FakeMachine::FakeMachine(std::uint64_t seed)
    : dice_(seed), has_queues_(!dice_.one_in(4)), has_holes_(!dice_.one_in(4)) {}

std::shared_ptr<FakeProcess> FakeMachine::start_process(FaultHook fault_hook) {
    auto process = std::make_shared<FakeProcess>(*this, std::move(fault_hook));
    processes_.push_back(process);
    return process;
}

void FakeMachine::cut_power() {
    for (const auto& started : std::exchange(processes_, {})) {
        if (const auto process = started.lock()) process->kill();
    }
    for (const Names& changed : std::exchange(unsynced_names_, {})) {
        if (dice_.one_in(2)) rename_in(changed, durable_names_);
    }
    names_ = durable_names_;
    for (const auto& [path, node] : names_) node->inode.lose_power(dice_);
}

std::string FakeMachine::contents(const std::filesystem::path& path) const {
    return names_.at(path)->inode.cached();
}

void FakeMachine::change_names(const Names& changed) {
    rename_in(changed, names_);
    unsynced_names_.push_back(changed);
}

void FakeProcess::kill() {
    if (!std::exchange(is_alive_, false)) return;
    for (const auto& opened : files_) {
        if (const auto file = opened.lock()) file->close_on_kill();
    }
}

Result<void> FakeProcess::enter(std::string_view action, const Path& path) {
    const int number = is_alive_ && fault_hook_ ? fault_hook_(*this, action) : 0;
    if (number == 0 && is_alive_) return {};
    return system_failure(is_alive_ ? number : EIO, action, path);
}

Result<std::shared_ptr<FakeMachine::Node>> FakeProcess::find(std::string_view action,
                                                             const Path& path) {
    SF_TRY(enter(action, path));
    const auto found = machine_.names_.find(path);
    if (found == machine_.names_.end()) return system_failure(ENOENT, action, path);
    return found->second;
}

Result<std::shared_ptr<File>> FakeProcess::open(const Path& path, const StoreOptions& options) {
    auto node = SF_TRY(find("open", path));
    auto file = std::make_shared<FakeFile>(shared_from_this(), std::move(node), path, options);
    files_.push_back(file);
    return file;
}

Result<void> FakeProcess::create(const Path& path, std::string_view bytes) {
    SF_TRY(enter("create", path));
    if (machine_.names_.contains(path)) return system_failure(EEXIST, "create", path);
    auto node =
        std::make_shared<FakeMachine::Node>(FakeMachine::Node{FakeInode{bytes}, memory_disk()});
    SF_TRY(node->locks->create("", ""));
    machine_.change_names({{path, node}});
    return {};
}

Result<std::shared_ptr<File>> FakeProcess::create_copy(const Path& path, const Path& /*original*/,
                                                       CopyRole /*role*/) {
    SF_TRY(create(path, {}));
    return open(path, {});
}

Result<void> FakeProcess::rename(const Path& from, const Path& to, CopyRole role) {
    const auto node = SF_TRY(find("rename", from));
    if (role == CopyRole::separate && machine_.names_.contains(to)) {
        return system_failure(EEXIST, "create", to);
    }
    machine_.change_names({{from, nullptr}, {to, node}});
    return {};
}

Result<void> FakeProcess::remove(const Path& path) {
    SF_TRY(enter("remove", path));
    if (machine_.names_.contains(path)) machine_.change_names({{path, nullptr}});
    return {};
}

Result<FakeProcess::Path> FakeProcess::locate(const Path& path) {
    SF_TRY(find("find", path));
    return path;
}

Result<void> FakeProcess::sync_directory_of(const Path& path) {
    SF_TRY(enter("sync the directory of", path));
    machine_.durable_names_ = machine_.names_;
    machine_.unsynced_names_.clear();
    return {};
}

Result<std::unique_ptr<SharedMemory>> FakeProcess::share(const Path& /*location*/,
                                                         std::size_t size_bytes, bool creates) {
    if (creates && machine_.clock && !machine_.shared_) machine_.shared_ = zeroed_pages(size_bytes);
    if (!machine_.shared_) return nullptr;
    return std::make_unique<FakeMachine::Memory>(machine_, shared_from_this(), size_bytes);
}

Result<std::uint64_t> FakeProcess::random() {
    SF_TRY(enter("draw", "a random number"));
    return machine_.dice_.any();
}

}  // namespace streamfile::testing
