#include "engine/write/commit_limits.hpp"

#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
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
/// Format 1 keeps all keys in memory.
constexpr std::size_t keys_in_format_1 = 4'000'000;

std::uint64_t most_stored_bytes(const Record& record) {
    return record.key.size() + HeadersAccess::encoded(record.headers).size() +
           record.payload.size() + record.partition_key.size() + record.extension.size() +
           most_overhead_bytes;
}

std::uint64_t count_keys(const Catalog& catalog) {
    return catalog.sums().keys_in_use + catalog.partial_key_count();
}

bool is_near_key_limit(const Log& log, std::uint64_t keys, const CommitView& commit) {
    return keys + commit.records.size() + reservation_margin > key_limit(log);
}

/// The records of a commit that count towards the `max_bytes` of one retention rule.
struct Share {
    Rule rule;
    std::vector<const PendingRecord*> records;
    std::uint64_t most_bytes = 0;
};

Result<std::map<std::string, Share>> share_out(Log& log, const CommitView& commit) {
    std::map<std::string, Share> shares;
    if (!log.inspect(has_policies)) return shares;
    std::string_view key;
    Share* share = nullptr;
    for (const PendingRecord& pending : commit.records) {
        if (std::exchange(key, pending.record.key) != pending.record.key) {
            const std::optional<Rule> rule = SF_TRY(rule_for(log, key));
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
        const Record& record = pending->record;
        Draft::Key* key = draft.find(record.key);
        if (key == nullptr) {
            key = &draft.add_key({std::string{record.key}, 1, block_bytes_under(share.rule)});
        }
        draft.add_record(*key, *pending, now);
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

bool may_reach_limits(const Log& log, const CommitView& commit) {
    return log.inspect([&](const Catalog& catalog) {
        return has_policies(catalog) || is_near_key_limit(log, count_keys(catalog), commit);
    });
}

Result<void> check_stored_size(Log& log, const CommitView& commit, Compression compression) {
    for (const auto& [scope, share] : SF_TRY(share_out(log, commit))) {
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

std::uint64_t key_limit(const Log& log) {
    const std::size_t limit = log.tuning().keys_in_file;
    return log.header().format == Format::one ? std::min(limit, keys_in_format_1) : limit;
}

tl::unexpected<Error> too_many_keys(const Log& log, std::string_view key) {
    return fail(ErrorCode::limit_exceeded, "{} cannot take key {}: the limit is {} keys{}",
                log.path().native(), quoted(key), key_limit(log),
                log.header().format == Format::one ? ", until 'ssctl upgrade' raises it" : "");
}

Result<void> KeyReservations::reserve(Log& log, const CommitView& commit) {
    if (!is_near_key_limit(log, log.inspect(count_keys), commit)) return {};

    const Lock lock{mutex_};
    SF_TRY(complete_keys(log));
    const std::uint64_t stored = log.inspect(count_keys);
    if (std::exchange(stored_at_last_look_, stored) != stored) {
        for (auto key = reserved_.begin(); key != reserved_.end();) {
            key = SF_TRY(find_key(log, *key)).is_in_use() ? reserved_.erase(key) : std::next(key);
        }
    }
    std::set<std::string, std::less<>> added;
    for (const PendingRecord& pending : commit.records) {
        const std::string_view key = pending.record.key;
        if (reserved_.contains(key) || SF_TRY(find_key(log, key)).is_in_use()) continue;
        added.emplace(key);
        if (stored + reserved_.size() + added.size() > key_limit(log))
            return too_many_keys(log, key);
    }
    reserved_.merge(added);
    return {};
}

}  // namespace streamfile::detail
