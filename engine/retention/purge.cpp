#include "engine/retention/purge.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/pins.hpp"
#include "engine/retention/floor_raise.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {
namespace {

class Purger {
public:
    Purger(Log& log, Writer* writer, const PurgeJob& job, Unswept& unswept)
        : log_(log), writer_(writer), job_(job), unswept_(unswept) {}

    Result<Purged> run() {
        SF_TRY(check_all_unneeded());
        for (KeyScan keys{log_, job_.pattern.prefix()}; const KeyRow* row = SF_TRY(keys.next());) {
            if (job_.pattern.matches(row->key)) {
                if (row->is_lost) return key_is_lost(log_, row->key);
                if (row->is_in_use()) step_.emplace_back(row->key, SF_TRY(bound_of(row->key)));
            }
            if (job_.pattern.is_key()) break;
            if (step_.size() >= log_.tuning().retention_step_keys) SF_TRY(take_step());
        }
        SF_TRY(take_step());
        return Purged{keys_, freed_.records, freed_.stored_bytes};
    }

private:
    /// The sequence before which the key's records are to go. Without a bound, all go that the key
    /// has when its floor is written.
    Result<Sequence> bound_of(std::string_view key) const {
        return job_.options.before == Position::end() ? max_number : job_.resolve(key);
    }

    /// Looks at all subscriptions first, so that a purge which is refused frees nothing.
    Result<void> check_all_unneeded() const {
        const Pins pins = SF_TRY(Pins::load(log_));
        const auto check = [&](const KeyRow& row) -> Result<void> {
            if (!job_.pattern.matches(row.key)) return {};
            return check_unneeded(row, SF_TRY(bound_of(row.key)), pins);
        };
        if (!pins.patterns().empty()) {
            // `run` meets the damaged pages again, and reports them.
            SF_TRY(for_each_key(log_, check, job_.pattern.prefix()));
            return {};
        }
        for (const auto& [key, pin] : pins.by_name()) {
            if (job_.pattern.matches(key)) SF_TRY(check(SF_TRY(find_key(log_, key))));
        }
        return {};
    }

    Result<void> check_unneeded(const KeyRow& row, Sequence bound, const Pins& pins) const {
        const std::optional<Pin> pin = SF_TRY(pins.lowest(row.key));
        if (!pin || job_.options.discard_unread) return {};
        const Sequence needed = std::max(pin->sequence, row.floor);
        if (needed >= std::min(bound, row.next)) return {};
        return fail(ErrorCode::conflict,
                    "subscription {} still needs sequence {} of key {} in {}; let it catch up, "
                    "unsubscribe it, or ask to discard what is unread",
                    quoted(pin->subscription), needed, quoted(row.key), log_.path().native());
    }

    Result<void> take_step() {
        if (step_.empty()) return {};
        if (writer_ == nullptr) return free(nullptr);
        return writer_->exclusively([&](Appender& appender) -> Result<void> {
            FramePacker packer{appender};
            SF_TRY(free(&packer));
            return packer.flush();
        });
    }

    /// Frees the records of the keys in `step_` or, without a `packer`, only counts them.
    Result<void> free(FramePacker* packer) {
        const Pins pins = SF_TRY(Pins::load(log_));
        Unswept::Parts parts;
        for (const auto& [key, bound] : std::exchange(step_, {})) {
            const KeyRow row = SF_TRY(find_key(log_, key));
            SF_TRY(check_unneeded(row, bound, pins));
            FloorRaiser raiser{log_, row};
            FloorRaise& raise = raiser.raise;
            if (bound < row.next) {
                SF_TRY(raiser.free_before(bound));
            } else if (const BlockRef* oldest = SF_TRY(raiser.oldest(row.next))) {
                raise.frames = {oldest->frame, row.last_frame + 1};
                raise.freed = row.held;
                raise.to = row.next;
            }
            if (raise.to == raise.from && !job_.removes) continue;
            ++keys_;
            freed_.add(raise);
            if (packer == nullptr) continue;
            SF_TRY(write_floor(*packer, raise, row, job_.removes));
            if (job_.removes && row.is_dead_letter_key) {
                SF_TRY(packer->add_entry(entry_name(Space::exempt, key), std::nullopt));
            }
            parts.regions.push_back(raise.frames);
            parts.freed_bytes += raise.freed.stored_bytes;
        }
        unswept_.add(log_, parts);
        return {};
    }

    Log& log_;
    Writer* writer_;
    const PurgeJob& job_;
    Unswept& unswept_;
    /// The keys of the next step, each with its `bound_of`.
    std::vector<std::pair<std::string, Sequence>> step_;
    std::uint64_t keys_ = 0;
    Amount freed_;
};

}  // namespace

Result<Purged> purge(Log& log, Writer* writer, const PurgeJob& job, Unswept& unswept) {
    if (job.removes) SF_TRY(require_format_2(log, "removing a key"));
    return Purger{log, writer, job, unswept}.run();
}

}  // namespace streamfile::detail
