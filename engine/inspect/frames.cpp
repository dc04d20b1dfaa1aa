#include "engine/inspect/frames.hpp"

#include "engine/log/live_log.hpp"
#include "engine/log/lookup.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

FrameInfo describe(const Frame& frame) {
    constexpr std::array kinds{FrameInfo::Kind::data, FrameInfo::Kind::index,
                               FrameInfo::Kind::table, FrameInfo::Kind::pages};
    FrameInfo info;
    info.kind = kinds.at(static_cast<std::size_t>(frame.kind));
    info.synced_bytes = to_bytes(frame.synced);
    info.entries = frame.entries.size();
    for (const auto& [key, ref] : frame.blocks) {
        info.blocks.push_back(
            {std::string{key}, ref.first, ref.count, to_bytes(ref.offset), ref.size_bytes});
    }
    return info;
}

}  // namespace

Result<void> for_each_frame(const Store& store,
                            const std::function<bool(const FrameInfo&)>& visit) {
    using Step = FrameWalk::Step;
    const auto log = SF_TRY(SF_TRY(Access::handle(store).live())->snapshot());
    const Offset hole_limit = log->own_catalog().hole_limit();
    FrameWalk walk{log->file(), log->header().salt, first_frame_offset};
    for (const Offset end = log->end();;) {
        const Step step = SF_TRY(walk.next(end));
        if (step == Step::end) return {};
        FrameInfo info = step == Step::frame ? describe(walk.frame()) : FrameInfo{};
        for (BlockInfo& block : info.blocks) {
            block.freed = block.first + block.count <= SF_TRY(find_key(*log, block.key)).floor;
        }
        if (step == Step::hole) {
            info.kind =
                walk.extent().end <= hole_limit ? FrameInfo::Kind::freed : FrameInfo::Kind::damage;
        }
        info.offset_bytes = to_bytes(walk.extent().begin);
        info.size_bytes = walk.extent().size();
        if (!visit(info)) return {};
    }
}

}  // namespace streamfile::detail
