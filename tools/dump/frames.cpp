#include "engine/inspect/frames.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/findings.hpp"
#include "tools/dump/commands.hpp"

#include <streamfile/inspect.hpp>

namespace streamfile::tools {
namespace {

template <class Number>
std::string row(Number offset, Number size, std::string_view kind, std::string_view contents) {
    return fmt::format("{:>13} {:>10}  {:<7}  {}\n", offset, size, kind, contents);
}

std::string_view name_of(detail::FrameInfo::Kind kind) {
    switch (kind) {
        case detail::FrameInfo::Kind::data:
            return "data";
        case detail::FrameInfo::Kind::index:
            return "index";
        case detail::FrameInfo::Kind::table:
            return "table";
        case detail::FrameInfo::Kind::pages:
            return "pages";
        case detail::FrameInfo::Kind::freed:
            return "freed";
        case detail::FrameInfo::Kind::damage:
            break;
    }
    return "damage";
}

std::string contents_of(const detail::FrameInfo& frame) {
    if (frame.kind == detail::FrameInfo::Kind::damage) return "no valid frame";
    if (frame.kind == detail::FrameInfo::Kind::freed) return "returned by retention";
    std::string text = fmt::format("synced to {}", frame.synced_bytes);
    if (frame.entries > 0) {
        text += fmt::format(", {} {}", frame.entries, frame.entries == 1 ? "entry" : "entries");
    }
    return text;
}

std::string_view name_of(const detail::BlockInfo& block) {
    if (block.freed) return "  freed";
    return block.size_bytes == 0 ? "  lost" : "  block";
}

void print_frame(const detail::FrameInfo& frame, Output& output) {
    output.write(
        row(frame.offset_bytes, frame.size_bytes, name_of(frame.kind), contents_of(frame)));
    for (const detail::BlockInfo& block : frame.blocks) {
        output.write(
            row(block.offset_bytes, block.size_bytes, name_of(block),
                fmt::format("{} {}-{}", block.key, block.first, block.first + block.count - 1)));
    }
}

}  // namespace

Result<ExitStatus> run_frames(CommandLine& line, Output& output) {
    std::filesystem::path file;
    line.path("FILE", "The stream file", file);
    if (const auto status = line.parse()) return *status;

    const Store store = SF_TRY(open_read_only(file));
    bool met_damage = false;
    output.write(row<std::string_view>("OFFSET", "BYTES", "KIND", "CONTENTS"));
    SF_TRY(detail::for_each_frame(store, [&](const detail::FrameInfo& frame) {
        met_damage |= frame.kind == detail::FrameInfo::Kind::damage;
        print_frame(frame, output);
        return output.good();
    }));

    FileInfo described = SF_TRY(summary(store));
    if (met_damage && described.damage.empty()) {
        described.damage.emplace_back("the file is damaged: 'ssdump verify' tells what is lost");
    }
    return report_findings(described.damage, described.torn_tail_bytes, output);
}

}  // namespace streamfile::tools
