#include "engine/write/commit_limits.hpp"

#include "engine/catalog/policies.hpp"
#include "engine/write/draft.hpp"
#include "format/errors/try.hpp"
#include "format/headers/headers_access.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

/// An upper bound on the stored size of a record beyond the bytes of its fields. It holds even for
/// a record that is alone in its block, and so bears the whole overhead of the block and of listing
/// that block in the index.
constexpr std::uint64_t most_overhead_bytes = 192;
/// `KeyReservations::reserve` does nothing while the file has room for at least this many more
/// keys. That is safe, because the subscriptions of one process never have nearly this many new
/// keys waiting to be committed.
constexpr std::size_t reservation_margin = 1'000'000;

std::uint64_t most_stored_bytes(const Record& record) {
    return record.key.size() + HeadersAccess::encoded(record.headers).size() +
           record.payload.size() + record.partition_key.size() + record.extension.size() +
           most_overhead_bytes;
}

/// The records of a commit that count towards the `max_bytes` of one retention rule.
struct Share {
    Rule rule;
    std::vector<const PendingRecord*> records;
    std::uint64_t most_bytes = 0;
};

std::map<std::string, Share> share_out(const Catalog& catalog, const CommitView& commit) {
    std::map<std::string, Share> shares;
    if (!has_policies(catalog)) return shares;
    std::string_view key;
    Share* share = nullptr;
    for (const PendingRecord& pending : commit.records) {
        if (std::exchange(key, pending.record.key) != pending.record.key) {
            const std::optional<Rule> rule = rule_for(catalog, key);
            share = rule && rule->policy.max_bytes ? &shares[rule->scope] : nullptr;
            if (share != nullptr) share->rule = *rule;
        }
        if (share == nullptr) continue;
        share->records.push_back(&pending);
        share->most_bytes += most_stored_bytes(pending.record);
    }
    return shares;
}

/// Returns the exact stored size of the records, by encoding them as the writer would. The size
/// must be exact, because compression may bring them under their `max_bytes`.
std::uint64_t stored_bytes(const Share& share, Timestamp now, Compression compression) {
    Draft draft;
    for (const PendingRecord* pending : share.records) {
        Record record = pending->record;
        if (!pending->has_timestamp) record.timestamp = now;
        Draft::Key* key = draft.find(record.key);
        if (key == nullptr) key = &draft.add_key(record.key, 1, block_bytes_under(share.rule));
        draft.add_record(*key, record);
    }
    Frame frame;
    Compressor compressor;
    draft.describe(frame, compression == Compression::zstd ? &compressor : nullptr);
    Holdings held;
    for (const FrameBlock& block : frame.blocks) held.add(block.key, block.ref);
    return held.stored_bytes;
}

}  // namespace

std::uint64_t most_stored_bytes(const CommitView& commit) {
    std::uint64_t bytes = 0;
    for (const PendingRecord& pending : commit.records) bytes += most_stored_bytes(pending.record);
    return bytes;
}

Result<void> check_stored_size(const Log& log, const CommitView& commit, Compression compression) {
    for (const auto& [scope, share] :
         log.inspect([&](const Catalog& catalog) { return share_out(catalog, commit); })) {
        const std::uint64_t limit_bytes = share.rule.policy.max_bytes.value_or(max_number);
        if (share.most_bytes < limit_bytes) continue;
        const std::uint64_t size_bytes = stored_bytes(share, log.clock().wall(), compression);
        if (size_bytes < limit_bytes) continue;
        return fail(ErrorCode::limit_exceeded,
                    "{} has a limit of {} bytes, which cannot hold a commit of {}; raise the "
                    "limit, or commit less at a time",
                    describe_scope(share.rule, log.path()), limit_bytes, size_bytes);
    }
    return {};
}

tl::unexpected<Error> too_many_keys(const Log& log, std::string_view key) {
    return fail(ErrorCode::limit_exceeded, "{} cannot take key {}: the limit is {} keys",
                log.path().native(), quoted(key), log.tuning().keys_in_file);
}

Result<void> KeyReservations::reserve(const Log& log, const CommitView& commit) {
    const std::size_t limit = log.tuning().keys_in_file;
    const Lock lock{mutex_};
    return log.inspect([&](const Catalog& catalog) -> Result<void> {
        mutex_.assert_held();
        const std::size_t stored = catalog.keys().size();
        if (stored + commit.records.size() + reservation_margin <= limit) return {};
        const auto is_stored = [&](std::string_view key) { return catalog.find(key) != nullptr; };
        if (std::exchange(stored_at_last_look_, stored) != stored) {
            std::erase_if(reserved_, is_stored);
        }
        std::set<std::string, std::less<>> added;
        for (const PendingRecord& pending : commit.records) {
            const std::string_view key = pending.record.key;
            if (is_stored(key) || reserved_.contains(key)) continue;
            added.emplace(key);
            if (stored + reserved_.size() + added.size() > limit) return too_many_keys(log, key);
        }
        reserved_.merge(added);
        return {};
    });
}

}  // namespace streamfile::detail
