#include "tests/torture/fake_file.hpp"

#include "engine/io/descriptor.hpp"
#include "engine/io/freeing.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"

#include <algorithm>

namespace streamfile::testing {

using namespace detail;

class FakeFile::Queue final : public IoQueue {
public:
    explicit Queue(FakeFile& file) : file_(file) {}
    Queue(const Queue&) = delete;
    Queue& operator=(const Queue&) = delete;
    ~Queue() override {
        while (std::ranges::count(file_.in_flight_, this, &Request::queue) > 0) wait();
    }

    void start_read(Offset offset, std::span<char> into, ReadFrom from,
                    std::uint64_t tag) override {
        file_.in_flight_.push_back({this, offset, into, {}, tag, from});
    }
    void start_write(Offset offset, std::string_view bytes, std::uint64_t tag) override {
        file_.in_flight_.push_back({this, offset, {}, bytes, tag});
    }
    Completion wait() override { return file_.complete_any(*this); }

private:
    FakeFile& file_;
};

/// A mapping. It throws where a real one could raise SIGBUS.
class FakeFile::Stretch final : public MappedStretch {
public:
    Stretch(FakeFile& file, Extent extent) : file_(file), extent_(extent) {}

    void store(Offset offset, std::string_view bytes) override {
        SF_ASSERT(extent_.contains({offset, offset + bytes.size()}));
        // A store cannot fail, but at any byte the process may die, or others may run.
        const std::size_t middle = 1 + file_.dice().below(bytes.size());
        for (const auto& [from, to] : {std::pair{middle, bytes.size()}, {1, middle}, {0, 1}}) {
            static_cast<void>(file_.enter("store to"));
            if (!file_.process_->is_alive()) return;
            if (!file_.node_->inode.is_allocated(extent_)) throw std::logic_error{"SIGBUS"};
            file_.land(offset + from, bytes.substr(from, to - from));
        }
    }

private:
    FakeFile& file_;
    Extent extent_;
};

/// A mapping for reading. It throws where a real one could raise SIGBUS.
class FakeFile::Held final : public HeldStretch {
public:
    Held(const FakeFile& file, Extent extent)
        : process_(file.process_),
          node_(file.node_),
          entry_(node_->held.emplace(node_->held.end(), extent, process_.get())) {}
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() override { node_->held.erase(entry_); }

    std::string_view bytes(Extent extent) override {
        SF_ASSERT(entry_->first.contains(extent));
        // A load cannot fail, but the process may die, or others may run.
        static_cast<void>(process_->enter("load from", {}));
        if (!process_->is_alive()) return lent_.assign(extent.size(), '\0');
        const std::string& cached = node_->inode.cached();
        if (to_bytes(extent.end) > cached.size()) throw std::logic_error{"SIGBUS"};
        return lent_.assign(cached, to_bytes(extent.begin), extent.size());
    }

private:
    std::shared_ptr<FakeProcess> process_;
    std::shared_ptr<FakeMachine::Node> node_;
    decltype(FakeMachine::Node::held)::iterator entry_;
    std::string lent_;
};

FakeFile::FakeFile(std::shared_ptr<FakeProcess> process, std::shared_ptr<FakeMachine::Node> node,
                   std::filesystem::path path, const StoreOptions& options)
    : ForwardingFile(*node->locks->open("", {})),
      process_(std::move(process)),
      node_(std::move(node)),
      path_(std::move(path)),
      is_read_only_(options.read_only),
      reported_failures_(node_->inode.failed_syncs()) {}

void FakeFile::close_on_kill() {
    for (const Request& request : in_flight_) {
        if (dice().one_in(2)) land(request.offset, request.bytes);
    }
    // The results can be ignored, because the locks belong to an in-memory file and cannot fail.
    (void)ForwardingFile::unlock();
    (void)ForwardingFile::want_lock(false);
    for (const Claim one : {Claim::freed_bytes, Claim::retention}) {
        (void)ForwardingFile::claim(one, ClaimMode::none);
    }
}

Result<void> FakeFile::enter_to_change(std::string_view action, Offset end) {
    if (is_read_only_) throw std::logic_error{"a read-only handle has tried to change its file"};
    if (to_bytes(end) > FakeMachine::max_file_bytes) return system_failure(ENOSPC, action, path_);
    return enter(action);
}

void FakeFile::land(Offset offset, std::string_view bytes) {
    std::uint64_t& trace = process_->machine_.trace_;
    trace = checksum(bytes, trace + to_bytes(offset));
    node_->inode.write(to_bytes(offset), bytes);
}

Result<std::size_t> FakeFile::read(Offset offset, std::span<char> into, ReadFrom from) {
    SF_TRY(enter("read"));
    if (from == ReadFrom::cache && dice().one_in(3))
        into = into.first(dice().below(into.size() + 1));
    return node_->inode.read(to_bytes(offset), into, from);
}

Result<void> FakeFile::write(Offset offset, std::string_view bytes) {
    SF_TRY(enter_to_change("write to", offset + bytes.size()));
    // The kernel copies page by page, so other processes may run, or an error may come, when only
    // some of the pages are written.
    const std::size_t first_bytes = std::min<std::size_t>(
        page_ceiling(offset + 1 + dice().below(bytes.size() + 1)) - offset, bytes.size());
    land(offset, bytes.substr(0, first_bytes));
    SF_TRY(enter("write to"));
    land(offset + first_bytes, bytes.substr(first_bytes));
    return {};
}

IoQueue::Completion FakeFile::complete_any(const Queue& queue) {
    SF_ASSERT(std::ranges::count(in_flight_, &queue, &Request::queue) > 0);
    const bool works = enter("wait for").has_value();
    auto chosen = in_flight_.end();
    while (chosen == in_flight_.end() || chosen->queue != &queue) {
        chosen = in_flight_.begin() + dice().below(in_flight_.size());
    }
    const Request request = *chosen;
    in_flight_.erase(chosen);
    if (!process_->is_alive()) return {request.tag, 0};

    std::size_t size = request.into.size() + request.bytes.size();
    if (!works || dice().one_in(8)) size = dice().below(size / page_bytes + 1) * page_bytes;
    if (request.bytes.empty()) {
        size = node_->inode.read(to_bytes(request.offset), request.into.first(size), request.from);
    } else if (to_bytes(request.offset + size) <= FakeMachine::max_file_bytes) {
        land(request.offset, request.bytes.substr(0, size));
    } else {
        size = 0;
    }
    return {request.tag, works ? size : 0};
}

Result<void> FakeFile::sync() {
    const Result<void> entered = enter("sync");
    if (!process_->is_alive()) return entered;
    FakeInode& inode = node_->inode;
    if (entered) {
        inode.sync();
    } else {
        inode.fail_sync(dice());
        process_->machine_.on_failed_sync();
    }
    if (std::exchange(reported_failures_, inode.failed_syncs()) == inode.failed_syncs()) return {};
    return entered ? system_failure(EIO, "sync", path_) : entered;
}

Result<FileSize> FakeFile::size() {
    SF_TRY(enter("examine"));
    return FileSize{Offset{node_->inode.cached().size()}, node_->inode.disk_bytes()};
}

std::optional<Extent> FakeFile::held_in(Extent extent) const {
    for (const auto& [held, process] : node_->held) {
        if (process->is_alive() && held.begin < extent.end && extent.begin < held.end) return held;
    }
    return std::nullopt;
}

Result<Offset> FakeFile::truncate(Offset end) {
    SF_TRY(enter_to_change("cut", end));
    while (const auto held = held_in({end, Offset{max_number}})) end = held->end;
    node_->inode.resize(to_bytes(end));
    return end;
}

void FakeFile::allocate(Extent extent) {
    // Allocating is only a hint, so it is capped. Filling megabytes with zeros would take most of
    // the simulation's time.
    const Offset end = std::min(extent.end, extent.begin + (std::uint64_t{256} << 10));
    if (enter_to_change("extend", end) && to_bytes(end) > node_->inode.cached().size()) {
        node_->inode.resize(to_bytes(end));
    }
}

Result<void> FakeFile::reserve(Extent /*extent*/) {
    Result<void> entered = enter_to_change("write to");
    return !entered && entered.error().code == ErrorCode::no_space ? entered : Result<void>{};
}

Result<std::unique_ptr<MappedStretch>> FakeFile::map(Extent extent, Offset unused) {
    if (!enter_to_change("map", extent.end) || !write_zeros(*this, {unused, extent.end}))
        return nullptr;
    return std::make_unique<Stretch>(*this, extent);
}

std::unique_ptr<HeldStretch> FakeFile::hold(Extent extent) {
    if (!enter("map") || to_bytes(extent.end) > node_->inode.cached().size() ||
        !*(*node_->locks->open("", {}))->claim(Claim::freed_bytes, ClaimMode::shared)) {
        return nullptr;
    }
    return std::make_unique<Held>(*this, extent);
}

Result<std::optional<Extent>> FakeFile::find_held(Extent extent) {
    SF_TRY(enter("lock"));
    return held_in(extent);
}

Result<void> FakeFile::punch(Extent extent) {
    SF_TRY(enter_to_change("free space in"));
    if (held_in(extent)) throw std::logic_error{"a hole is punched in mapped bytes"};
    if (process_->machine_.has_holes_) node_->inode.punch(to_bytes(extent.begin), extent.size());
    return {};
}

Offset FakeFile::skip_zeros(Offset offset) {
    if (!enter("seek in") || !process_->machine_.has_holes_) return offset;
    const std::size_t data = node_->inode.cached().find_first_not_of('\0', to_bytes(offset));
    return data == std::string::npos ? Offset{max_number}
                                     : std::max(offset, page_floor(Offset{data}));
}

Result<std::uint64_t> FakeFile::free_bytes() {
    SF_TRY(enter("examine"));
    return FakeMachine::max_file_bytes;
}

Result<PathState> FakeFile::state_of(const std::filesystem::path& path) {
    SF_TRY(enter("examine"));
    const FakeMachine::Names& names = process_->machine_.names_;
    // The fake machine has no directories, so only the file name of a path counts.
    const auto found = names.find(path.filename());
    if (found == names.end()) return PathState::deleted;
    return found->second == node_ ? PathState::unchanged : PathState::replaced;
}

Result<bool> FakeFile::is_locked() {
    SF_TRY(enter("lock"));
    return ForwardingFile::is_locked();
}

Result<bool> FakeFile::try_lock() {
    SF_TRY(enter_to_change("lock"));
    return ForwardingFile::try_lock();
}

Result<void> FakeFile::unlock() {
    SF_TRY(enter("lock"));
    return ForwardingFile::unlock();
}

Result<void> FakeFile::want_lock(bool wanted) {
    SF_TRY(enter("lock"));
    return ForwardingFile::want_lock(wanted);
}

Result<bool> FakeFile::lock_wanted() {
    SF_TRY(enter("lock"));
    return ForwardingFile::lock_wanted();
}

Result<bool> FakeFile::claim(Claim claim, ClaimMode mode) {
    // `ClaimMode::none` releases the whole lock, which cannot fail in a real kernel. So an injected
    // error is ignored for that mode.
    if (const Result<void> entered = enter("lock"); mode != ClaimMode::none) SF_TRY(entered);
    return ForwardingFile::claim(claim, mode);
}

std::unique_ptr<IoQueue> FakeFile::queue() {
    return process_->machine_.has_queues_ ? std::make_unique<Queue>(*this) : nullptr;
}

}  // namespace streamfile::testing
