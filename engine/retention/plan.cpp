#include "engine/retention/plan.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/retention/oldest_frames.hpp"
#include "engine/retention/rule_planner.hpp"

namespace streamfile::detail {
namespace {

/// A step that frees nothing stores its progress only if it has passed this many bytes.
constexpr std::uint64_t noteworthy_bytes = mib;

/// Chooses the keys that a step looks at. A `RulePlanner` decides what to free of them.
class Planner {
public:
    Planner(Log& log, const Occasion& occasion)
        : log_(log), occasion_(occasion), now_(log.clock().wall()) {
        // If the clock was set back since the request, no scan would ever count as later than it.
        if (occasion_.requested > now_) occasion_.requested.reset();
    }

    Result<RetentionPlan> run() {
        plan_.salt = log_.header().salt;
        plan_.rewinds = log_.rewinds();
        plan_.last_retention_change = log_.last_retention_change();
        pins_ = SF_TRY(Pins::load(log_));
        for (const Rule& rule : SF_TRY(all_rules(log_))) {
            RulePlanner planner{log_, rule, pins_, now_, SF_TRY(bytes_under(log_, rule))};
            if (rule.scope.empty() && has_many_keys()) {
                SF_TRY(plan_from_oldest_frames(planner, rule.policy));
            } else if (planner.may_free()) {
                SF_TRY(plan_from_all_keys(planner, rule));
            }
        }
        return std::move(plan_);
    }

private:
    /// Format 1 has all keys in memory, and no place for the progress of the steps.
    [[nodiscard]] bool has_many_keys() const {
        return !occasion_.is_one_step && log_.inspect([&](const Catalog& catalog) {
            const RowSums& sums = catalog.sums();
            return catalog.format() != Format::one &&
                   sums.keys_in_use + sums.removed_keys > log_.tuning().retention_step_keys;
        });
    }

    Result<void> plan_from_all_keys(RulePlanner& planner, const Rule& rule) {
        const Offset log_end = log_.end();
        if (rule.scope.empty()) {
            // The keys on a damaged page are left alone. `verify` and their readers report them.
            SF_TRY(for_each_key(log_, [&](const KeyRow& row) { return planner.add(row); }));
        } else {
            SF_TRY(planner.add(SF_TRY(find_key(log_, rule.scope))));
        }
        if (planner.is_at_limit()) {
            SF_TRY(planner.free_oldest(Offset{max_number}, true, occasion_.commit_waits));
        }
        // The regions reach up to the oldest blocks that are kept, so that they include the frames
        // in between which hold only entries or tables.
        for (FloorRaise& raise : std::move(planner).take(plan_.next_expiry)) {
            if (raise.to == raise.from) continue;
            plan_.regions.push_back({raise.frames.begin, raise.kept_frame.value_or(log_end)});
            plan_.raises.push_back(std::move(raise));
        }
        return {};
    }

    Result<void> plan_from_oldest_frames(RulePlanner& planner, const Retention& policy) {
        const RetentionProgress before = log_.inspect([](const Catalog& catalog) {
            return decode_progress(catalog.entry_in_memory(retention_progress_name).value_or(""));
        });
        RetentionProgress progress = before;
        // The walk leaves behind what pins hold back. So the keys that are pinned by name are
        // always looked at, and those of a pattern whenever their pins have moved.
        std::map<std::string, Sequence> revisited_pins;
        bool has_more_to_revisit = false;
        if (planner.may_free() || progress.is_shrinking) {
            for (const auto& [key, pin] : pins_.by_name()) {
                SF_TRY(planner.add(SF_TRY(find_key(log_, key))));
            }
            has_more_to_revisit = SF_TRY(revisit(planner, revisited_pins));
        }
        const bool is_shrinking = planner.is_at_limit() || progress.is_shrinking;
        if ((is_shrinking || policy.max_age) && progress.frame <= occasion_.until) {
            SF_TRY(walk(planner, policy, is_shrinking, progress));
        }
        if (!occasion_.commit_waits) plan_.has_more |= SF_TRY(scan(planner, policy, progress));
        plan_.has_more |= has_more_to_revisit;

        for (FloorRaise& raise : std::move(planner).take(plan_.next_expiry)) {
            // The walk must come back to a kept block, unless a pin keeps it.
            const auto pin = revisited_pins.find(raise.key);
            if (raise.kept_frame && pin != revisited_pins.end()) {
                if (raise.to < pin->second) {
                    progress.frame = std::min(progress.frame, *raise.kept_frame);
                }
            } else if (raise.kept_frame && !pins_.by_name().contains(raise.key) &&
                       raise.to <
                           SF_TRY(pins_.lowest(raise.key)).value_or(Pin{max_number, {}}).sequence) {
                progress.frame =
                    std::min(progress.frame, std::max(before.frame, *raise.kept_frame));
            }
            if (raise.to == raise.from) continue;
            plan_.regions.push_back(raise.frames);
            plan_.raises.push_back(std::move(raise));
        }
        // A step that gets nowhere must not ask for another.
        plan_.has_more &= !plan_.raises.empty() || !plan_.revisited.empty() || progress != before;
        RetentionProgress unmoved = progress;
        if (progress.frame >= before.frame && progress.frame - before.frame < noteworthy_bytes)
            unmoved.frame = before.frame;
        if (plan_.has_more || !plan_.raises.empty() || !plan_.revisited.empty() ||
            unmoved != before) {
            plan_.regions.push_back({before.frame, std::max(before.frame, progress.frame)});
            plan_.progress = progress;
        }
        return {};
    }

    /// Adds some of the keys in which a pattern's pin has moved, and notes their lowest pins.
    /// Returns whether there are more.
    Result<bool> revisit(RulePlanner& planner, std::map<std::string, Sequence>& lowest_pins) {
        const Tuning& tuning = log_.tuning();
        const std::size_t most_keys =
            occasion_.commit_waits ? tuning.retention_step_lookups : tuning.retention_step_keys;
        for (EntryScan entries{log_, entry_name(Space::revisit)};;) {
            const Result<OwnedEntry*> entry = entries.next();
            if (!entry && entry.error().code == ErrorCode::damaged) continue;
            if (SF_TRY(entry) == nullptr) return false;
            if (plan_.revisited.size() == most_keys) return true;
            const std::string key = plan_.revisited.emplace_back(**entry).name.substr(1);
            SF_TRY(planner.add(SF_TRY(find_key(log_, key))));
            const std::optional<Pin> pin = SF_TRY(pins_.lowest(key));
            lowest_pins[key] = pin ? pin->sequence : max_number;
        }
    }

    /// Adds the keys of the oldest frames, and frees what `max_bytes` asks for.
    Result<void> walk(RulePlanner& planner, const Retention& policy, bool is_shrinking,
                      RetentionProgress& progress) {
        const Pins none;
        const OldestFrames oldest = SF_TRY(find_oldest_frames(
            log_, {.from = progress.frame,
                   .wanted_bytes = is_shrinking ? planner.bytes_over_target() : 0,
                   .expired_before = policy.max_age ? now_ - *policy.max_age : Timestamp::min(),
                   .pins = policy.discard_unread ? none : pins_}));
        for (const KeyRow& row : oldest.keys) SF_TRY(planner.add(row));
        // Age may have freed enough to bring the keys below their limit.
        progress.is_shrinking = planner.is_at_limit() || progress.is_shrinking;
        if (progress.is_shrinking) {
            SF_TRY(planner.free_oldest(oldest.end, oldest.reaches_log_end, occasion_.commit_waits));
        }
        progress.is_shrinking &= !oldest.reaches_log_end && planner.bytes_over_target() > 0;
        progress.frame = std::max(progress.frame, oldest.end);
        planner.expect_expiry(oldest.next_time);
        plan_.has_more = oldest.is_cut_short || progress.is_shrinking;
        return {};
    }

    /// The walk stops at the first frame that has not expired, and so misses older records behind
    /// it, whose timestamps were set in the past. While there may be any, all keys are gone through
    /// once in each `age_shares`th of the age. They are also gone through once for a new policy
    /// that frees what patterns have consumed. This takes the next step of that, if one is due, and
    /// returns whether another is.
    Result<bool> scan(RulePlanner& planner, const Retention& policy, RetentionProgress& progress) {
        if (progress.scanned_key.empty()) {
            const bool is_first =
                policy.consumed && !pins_.patterns().empty() && progress.scan_time == Timestamp{};
            if (!is_first && !(policy.max_age && is_scan_due(*policy.max_age, progress))) {
                return false;
            }
            progress.scan_time = now_;
            progress.scan_end = log_.end();
        }
        std::size_t keys_left = log_.tuning().retention_step_keys;
        for (KeyScan keys{log_, {}, std::exchange(progress.scanned_key, {})};;) {
            const Result<KeyRow*> row = keys.next();
            if (!row && row.error().code == ErrorCode::damaged) continue;
            if (SF_TRY(row) == nullptr) break;
            SF_TRY(planner.add_if_expired(**row));
            if (--keys_left > 0) continue;
            progress.scanned_key = (*row)->key;
            break;
        }
        if (!progress.scanned_key.empty() || !policy.max_age) return !progress.scanned_key.empty();
        if (occasion_.requested > progress.scan_time) return true;
        // Records that were written during the scan are left to the next one.
        expect_plan_at(now_ + *policy.max_age / age_shares);
        return false;
    }

    bool is_scan_due(std::chrono::milliseconds age, const RetentionProgress& progress) {
        const Offset backdated =
            log_.inspect([](const Catalog& catalog) { return catalog.blocks().last_backdated; });
        if (backdated < progress.frame) return false;
        const Timestamp due = progress.scan_time + age / age_shares;
        const bool is_requested =
            occasion_.requested &&
            (progress.scan_time < *occasion_.requested || backdated >= progress.scan_end);
        if (is_requested || now_ >= due || now_ < progress.scan_time) return true;
        expect_plan_at(due);
        return false;
    }

    void expect_plan_at(Timestamp due) {
        plan_.next_expiry = std::min(plan_.next_expiry.value_or(due), due);
    }

    Log& log_;
    Occasion occasion_;
    Timestamp now_;
    Pins pins_;
    RetentionPlan plan_;
};

}  // namespace

Result<RetentionPlan> make_plan(Log& log, const Occasion& occasion) {
    return Planner{log, occasion}.run();
}

Result<Amount> preview_retention(const LiveLog& live, const std::optional<PolicyChange>& change) {
    const std::shared_ptr<Log> log = SF_TRY(live.snapshot());
    if (change) log->suppose({change->entry_name(), change->entry_value()});
    Amount freed;
    for (const FloorRaise& raise : SF_TRY(make_plan(*log, {.is_one_step = true})).raises) {
        freed.add(raise);
    }
    return freed;
}

Result<void> write_floors(RetentionPlan& plan, Appender& appender) {
    Log& log = appender.log();
    if (log.header().salt != plan.salt || log.rewinds() != plan.rewinds ||
        log.last_retention_change() != plan.last_retention_change) {
        plan = {};
        plan.is_dropped = true;
        return {};
    }
    // Since the plan was made, a subscription may have been created or have moved back, or a dead
    // letter may have exempted a key from the file's policy. Later steps need not come back for
    // such a key: it is looked at when its pin moves, and exempt ones have nothing to free.
    const Pins pins = SF_TRY(Pins::load(log));
    FramePacker packer{appender};
    for (FloorRaise& raise : std::exchange(plan.raises, {})) {
        const KeyRow row = SF_TRY(find_key(log, raise.key));
        const std::optional<Pin> pin = SF_TRY(pins.lowest(raise.key));
        if (row.floor != raise.from || row.is_lost ||
            (raise.is_by_file_policy && row.is_exempt()) ||
            (pin && pin->sequence < raise.least_pin)) {
            continue;
        }
        SF_TRY(write_floor(packer, raise, row));
        plan.raises.push_back(std::move(raise));
    }
    for (const OwnedEntry& entry : plan.revisited) {
        if (SF_TRY(find_entry(log, entry.name)) != entry.value) continue;
        SF_TRY(packer.add_entry(entry.name, std::nullopt));
    }
    if (plan.progress) {
        SF_TRY(packer.add_entry(std::string{retention_progress_name},
                                encode_progress(*plan.progress)));
    }
    return packer.flush();
}

}  // namespace streamfile::detail
