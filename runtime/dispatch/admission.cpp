#include "runtime/dispatch/admission.hpp"

namespace streamfile::detail {
namespace {

std::unique_ptr<RateGate> make_rate_gate(const Settings& settings, Source& source) {
    if (!settings.rate_limit) return nullptr;
    if (std::unique_ptr<RateGate> shared = source.shared_rate_gate()) return shared;
    return std::make_unique<RateLimiter>(*settings.rate_limit);
}

}  // namespace

Admission::Admission(const Settings& settings, std::shared_ptr<Source> source,
                     std::shared_ptr<Wakeup> wakeup, const AppEnvironment& environment)
    : source_(std::move(source)),
      wakeup_(std::move(wakeup)),
      isolation_(environment.isolation),
      clock_(environment.engine.clock),
      limiter_(make_rate_gate(settings, *source_)) {}

bool Admission::try_to_admit(Deliveries deliveries, Share& share, Instant& next) {
    Delivery& first = *deliveries.front();
    if (first.exhausted) return true;
    const auto is_within_limit = [&](bool counts) {
        if (!limiter_ || first.is_rerun) return true;
        const Lock lock{mutex_};
        const Instant free = limiter_->free_at(deliveries.size());
        const Instant now = clock_->now();
        if (free > now) next = std::min(next, free);
        if (free <= now && counts) limiter_->note(deliveries.size(), now);
        return free <= now;
    };
    if (first.is_suspect) {
        share.reset();
        if (first.isolation) return true;
        if (!is_within_limit(false) || !isolate(first, clock_->now(), next)) return false;
        if (is_within_limit(true)) return true;
        // Another worker has used up the limit meanwhile. The suspect keeps its charge, which is
        // made only once.
        isolation_->leave(*std::exchange(first.isolation, std::nullopt));
        return false;
    }
    if (!share.is_usable()) {
        share.reset();
        share.pass_ = isolation_->try_enter(std::nullopt, wakeup_, clock_->now(), next);
    }
    return share.pass_ && is_within_limit(true);
}

bool Admission::isolate(Delivery& suspect, Instant now, Instant& next) {
    IsolationLock::Terms terms = source_->isolation_terms();
    const auto lapse = [source = source_, key = std::string{suspect.record.key},
                        sequence = suspect.record.sequence] { source->note_lapse(key, sequence); };
    terms.on_eviction = lapse;
    const std::optional<IsolationLock::Pass> pass =
        isolation_->try_enter(std::move(terms), wakeup_, now, next);
    if (!pass) return false;
    if (!pass->is_alone) {
        lapse();
    } else if (!source_->charge(suspect)) {
        isolation_->leave(*pass);
        return false;
    }
    suspect.isolation = pass;
    return true;
}

void Admission::release(Delivery& suspect) {
    const std::optional<IsolationLock::Pass> pass = std::exchange(suspect.isolation, std::nullopt);
    if (!pass) return;
    // The settlement is committed first, so that a later crash is not charged to this message.
    source_->flush();
    if (!isolation_->leave(*pass) && suspect.settlement.action != Settlement::Action::abandon) {
        source_->note_acquittal();
    }
}

}  // namespace streamfile::detail
