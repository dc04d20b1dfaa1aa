#include <streamfile/maintenance.hpp>

#include "engine/retention/retention_worker.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/operations/waits.hpp"
#include "runtime/persistence/aside.hpp"

// The engine frees the records. But only the runtime knows of the messages that wait, whose bytes
// may be aside, where no pin protects them and no floor frees them.
namespace streamfile {
namespace {

using namespace detail;

class Purge {
public:
    Purge(Store& store, Pattern pattern, const PurgeOptions& options)
        : store_(store),
          handle_(Access::handle(store)),
          pattern_(std::move(pattern)),
          options_(options) {}

    Result<Purged> run(bool removes) {
        const std::vector<StoredSubscription> subscriptions = SF_TRY(readers_of_keys());
        if (!options_.discard_unread) {
            for (const StoredSubscription& one : subscriptions) SF_TRY(refuse_if_aside(one));
            return free_records(removes);
        }
        Purged purged = SF_TRY(free_records(removes));
        for (const StoredSubscription& one : subscriptions) {
            const Result<std::uint64_t> cancelled = cancel_waits(one.name);
            // The subscription may have been removed meanwhile.
            if (!cancelled && cancelled.error().code == ErrorCode::not_found) continue;
            purged.cancelled_messages += SF_TRY(cancelled);
        }
        return purged;
    }

private:
    Result<Purged> free_records(bool removes) {
        const PurgeJob job{pattern_, options_, removes,
                           [&](std::string_view key) -> Result<Sequence> {
                               return SF_TRY(handle_.resolve(key, options_.before)).next;
                           }};
        if (options_.dry_run) {
            Unswept unused;
            return purge(*SF_TRY(SF_TRY(handle_.live())->snapshot()), nullptr, job, unused);
        }
        Result<Purged> purged = SF_TRY(handle_.retention_worker())->purge(job);
        handle_.monitor().deliver();
        return purged;
    }

    Result<void> refuse_if_aside(const StoredSubscription& subscription) {
        SubscriptionEdit listing = SF_TRY(load_for_reading(subscription));
        if (listing.waiting().summary().aside_bytes == 0) return {};
        return listing.waiting().scan_all(
            only_key(), [&](std::string_view key, const Wait& wait) -> Result<void> {
                if (wait.aside_bytes == 0 || !SF_TRY(covers(subscription, key, wait))) return {};
                return fail(
                    ErrorCode::conflict,
                    "sequence {} of key {} in {} still waits for subscription {}; let it be "
                    "handled, cancel it, or ask to discard what is unread",
                    wait.sequence, quoted(key), handle_.path().native(), quoted(subscription.name));
            });
    }

    /// Counts first, since cancelling makes a commit even if it finds nothing.
    Result<std::uint64_t> cancel_waits(std::string_view name) {
        const StoredSubscription subscription =
            SF_TRY(StoredSubscription::get(handle_, name)).first;
        const WaitFilter is_covered = [&](std::string_view key, const Wait& wait) {
            return covers(subscription, key, wait);
        };
        std::uint64_t count = 0;
        SubscriptionEdit listing = SF_TRY(load_for_reading(subscription));
        SF_TRY(listing.waiting().scan_all(
            only_key(), [&](std::string_view key, const Wait& wait) -> Result<void> {
                if (SF_TRY(is_covered(key, wait))) ++count;
                return {};
            }));
        if (count == 0 || options_.dry_run) return count;
        return cancel_waiting_if(store_, name, {.key = only_key()}, is_covered);
    }

    /// Returns the subscriptions that may read a matching key. Format 1 keeps nothing aside, and
    /// its subscriptions cannot be changed while they run, so there they learn of the loss by
    /// themselves.
    Result<std::vector<StoredSubscription>> readers_of_keys() const {
        SF_TRY(handle_.refresh());
        if (handle_.format() == Format::one) return std::vector<StoredSubscription>{};
        std::vector<StoredSubscription> found = SF_TRY(StoredSubscription::all(handle_));
        std::erase_if(found, [&](const StoredSubscription& one) {
            return pattern_.is_key() ? !one.filter.matches(pattern_.text())
                                     : !one.entry.pattern && !pattern_.matches(one.entry.key);
        });
        return found;
    }

    /// Whether the message is aside and the purge is meant for it, or it is not aside and is freed.
    Result<bool> covers(const StoredSubscription& subscription, std::string_view key,
                        const Wait& wait) const {
        if (!pattern_.matches(key)) return false;
        const KeyRange held = SF_TRY(handle_.range(key));
        if (wait.aside_bytes == 0) {
            return wait.sequence < (options_.dry_run
                                        ? SF_TRY(handle_.resolve(key, options_.before)).next
                                        : held.floor);
        }
        // The record may be freed already, so the key's index cannot say where it lies.
        const Position before = options_.before;
        switch (before.kind()) {
            case Position::Kind::beginning:
                return false;
            case Position::Kind::sequence:
                return wait.sequence < before.number();
            case Position::Kind::last:
                return wait.sequence < excess(held.next, before.number());
            case Position::Kind::time: {
                const std::optional<OwnedRecord> record =
                    SF_TRY(find_aside(subscription, key, wait.sequence));
                return record && record->view().timestamp < before.timestamp();
            }
            case Position::Kind::end:
                break;
        }
        return true;
    }

    [[nodiscard]] std::optional<std::string> only_key() const {
        return pattern_.is_key() ? std::optional{pattern_.text()} : std::nullopt;
    }

    Store& store_;
    Handle& handle_;
    Pattern pattern_;
    PurgeOptions options_;
};

}  // namespace

Result<Purged> purge(Store& store, std::string_view pattern, const PurgeOptions& options) {
    return Purge{store, SF_TRY(Pattern::parse(pattern)), options}.run(false);
}

Result<Purged> remove_key(Store& store, std::string_view pattern, const PurgeOptions& options) {
    if (options.before != Position::end()) {
        return fail(ErrorCode::invalid_argument, "a key can be removed only with all its records");
    }
    return Purge{store, SF_TRY(Pattern::parse(pattern)), options}.run(true);
}

}  // namespace streamfile
