#include <streamfile/inspect.hpp>

#include "engine/inspect/findings.hpp"
#include "engine/log/catalog_scan.hpp"
#include "engine/log/live_log.hpp"
#include "engine/log/lookup.hpp"
#include "engine/store/handle.hpp"
#include "engine/store/key_info.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile {
namespace detail {
namespace {

Result<std::vector<std::string>> preamble_damage(File& file) {
    std::string bytes(to_bytes(first_frame_offset), '\0');
    bytes.resize(SF_TRY(file.read(Offset{0}, bytes, ReadFrom::anywhere)));
    std::vector<std::string> damage;
    if (!has_sound_header(bytes)) damage.emplace_back("the header is damaged; a slot has a copy");
    const auto slots =
        decode_slots(std::string_view{bytes}.substr(std::min(page_bytes, bytes.size())));
    if (!slots[1]) {
        damage.emplace_back(slots[0] ? "one of the two slots is damaged"
                                     : "both slots are damaged");
    }
    return damage;
}

}  // namespace

std::string describe_hole(Extent hole) {
    return fmt::format("bytes {} to {} hold no sound frame", to_bytes(hole.begin),
                       to_bytes(hole.end));
}

Result<std::vector<std::string>> known_damage(Log& log) {
    std::vector<std::string> damage = SF_TRY(preamble_damage(log.file()));
    // A slot that another handle is writing can look damaged, so any damage is confirmed with a
    // second read.
    if (!damage.empty()) damage = SF_TRY(preamble_damage(log.file()));
    const Offset synced = log.slot().synced.offset;
    if (const Offset size = SF_TRY(log.file().size()).end; size < synced) {
        damage.push_back(fmt::format("the file is truncated: it has {} of {} synced bytes",
                                     to_bytes(size), to_bytes(synced)));
    }
    SF_TRY(complete_keys(log));
    const bool has_damaged_keys = log.inspect([&](const Catalog& catalog) {
        for (const Extent hole : catalog.holes()) damage.push_back(describe_hole(hole));
        return catalog.sums().damaged_keys > 0;
    });
    if (has_damaged_keys) {
        SF_TRY(for_each_key(log, [&](const KeyRow& row) {
            if (row.is_lost) {
                damage.push_back(fmt::format("the row of key {} is lost", quoted(row.key)));
            } else if (row.held.lost > 0) {
                damage.push_back(
                    fmt::format("{} sequences of key {} are lost", row.held.lost, quoted(row.key)));
            }
            return Result<void>{};
        }));
    }
    log.inspect([&](const Catalog& catalog) {
        if (const std::uint64_t lost = catalog.doubt().sequences; lost > 0) {
            damage.push_back(fmt::format("{} records of unknown keys are lost", lost));
        }
        if (const std::uint64_t lost = catalog.doubt().entries; lost > 0) {
            damage.push_back(fmt::format("{} changes to stored state are lost", lost));
        }
    });
    return damage;
}

namespace {

Result<FileInfo> describe(Log& log, bool lists_keys) {
    FileInfo info;
    info.format = static_cast<std::uint32_t>(log.header().format);
    info.id = id_text(log.header().id);
    info.torn_tail_bytes = SF_TRY(log.catch_up_thoroughly());
    info.damage = SF_TRY(known_damage(log));
    info.durable_bytes = to_bytes(log.durable());
    log.inspect([&](const Catalog& catalog) {
        info.written_bytes = to_bytes(catalog.end().offset);
        info.key_count = catalog.sums().keys_in_use;
        info.records = catalog.sums().records;
        info.stored_bytes = catalog.sums().stored_bytes;
    });
    if (lists_keys) {
        const auto add_key = [&](const KeyRow& row) {
            if (row.is_in_use()) info.keys.push_back(describe_key(row));
            return Result<void>{};
        };
        for (const Error& error : SF_TRY(for_each_key(log, add_key))) {
            info.damage.push_back(error.message);
        }
    }
    const FileSize size = SF_TRY(log.file().size());
    info.size_bytes = to_bytes(size.end);
    info.disk_bytes = size.disk_bytes;
    return info;
}

Result<FileInfo> describe(const Store& store, bool lists_keys) {
    LiveLog& live = *SF_TRY(Access::handle(store).live());
    for (auto log = SF_TRY(live.refresh());;) {
        Result<FileInfo> described = describe(*log, lists_keys);
        // Compaction truncates the file that it replaces, and `describe` would report the
        // truncation as damage. So if the file was replaced meanwhile, start again with the
        // successor.
        auto now = SF_TRY(live.refresh());
        if (std::exchange(log, now) == now) return described;
    }
}

}  // namespace
}  // namespace detail

Result<FileInfo> info(const Store& store) {
    return detail::describe(store, true);
}

Result<FileInfo> summary(const Store& store) {
    return detail::describe(store, false);
}

}  // namespace streamfile
