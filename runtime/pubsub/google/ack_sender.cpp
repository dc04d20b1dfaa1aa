#include "runtime/pubsub/google/ack_sender.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

#include <google/cloud/grpc_error_delegate.h>

namespace streamfile::detail::pubsub {
namespace {

using namespace std::chrono_literals;

/// A message comes with a lease of 10 s or more, and most are answered before they need another.
constexpr std::chrono::milliseconds first_extension_after = 2s;
constexpr std::chrono::milliseconds longest_call = 10s;
/// A request may have 512 kB.
constexpr std::size_t ids_per_call = 1000;

/// Under exactly-once delivery a failed call names the ids that failed, and the others have worked.
cloud::Status status_for(const std::string& ack_id, const cloud::Status& of_call) {
    const auto& verdicts = of_call.error_info().metadata();
    if (of_call.error_info().reason() != "EXACTLY_ONCE_ACKID_FAILURE" || verdicts.empty()) {
        return of_call;
    }
    const auto verdict = verdicts.find(ack_id);
    if (verdict == verdicts.end()) return {};
    return cloud::Status{verdict->second.starts_with("TRANSIENT_")
                             ? cloud::StatusCode::kUnavailable
                             : cloud::StatusCode::kFailedPrecondition,
                         verdict->second};
}

/// Whether `status_for` has found that the service no longer knows the ack id.
bool is_lease_lost(const cloud::Status& status) {
    return status.message() == "PERMANENT_FAILURE_INVALID_ACK_ID";
}

}  // namespace

AckSender::AckSender(Route route, PubSubBrokerOptions options, Listener& listener)
    : route_(std::move(route)), options_(std::move(options)), listener_(listener) {}

Result<void> AckSender::start() {
    thread_ = SF_TRY(start_background_thread([this] { run(); }));
    return {};
}

void AckSender::close() {
    {
        const std::scoped_lock lock{mutex_};
        closing_ = true;
    }
    wake_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void AckSender::lease(std::span<const Received> messages) {
    const Instant now = Instant::clock::now();
    std::vector<Errand> receipts;
    std::unique_lock lock{mutex_};
    for (const Received& received : messages) {
        release(received.ack_id);
        const Lease lease{now + std::min(first_extension_after, extension_period()),
                          now + options_.lease_extension, received.message.size_bytes()};
        leases_.emplace(received.ack_id, lease);
        leased_bytes_ += lease.bytes;
        if (exactly_once_) receipts.push_back({received.ack_id, options_.lease_extension, now});
    }
    lock.unlock();
    // These messages have no answer yet, so this thread's call can overtake none.
    extend(receipts);
}

bool AckSender::keep_if_leased(const std::string& ack_id) {
    const std::scoped_lock lock{mutex_};
    const auto lease = leases_.find(ack_id);
    if (lease != leases_.end() && Instant::clock::now() < lease->second.expires) return true;
    release(ack_id);
    return false;
}

void AckSender::release(const std::string& ack_id) {
    const auto lease = leases_.extract(ack_id);
    if (!lease) return;
    leased_bytes_ -= lease.mapped().bytes;
    room_.notify_one();
}

bool AckSender::wait_for_room(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    room_.wait(lock, stop, [this] {
        return leases_.size() < options_.max_outstanding_messages &&
               leased_bytes_ < options_.max_outstanding_bytes;
    });
    return !stop.stop_requested();
}

std::vector<Result<void>> AckSender::answer(std::span<const Reply> replies) {
    if (replies.empty()) return {};
    const Instant deadline = after(Instant::clock::now(), options_.timeout);
    std::vector<std::future<Result<void>>> confirmations;

    std::unique_lock lock{mutex_};
    if (closing_) return {replies.size(), fail(ErrorCode::closed, "the app has stopped")};
    for (const Reply& reply : replies) {
        Errand& errand = answers_.emplace_back(Errand{reply.ack_id, std::nullopt, deadline});
        // An ack keeps its lease until it is concluded, since it may take many tries.
        if (reply.answer == Answer::nack) {
            errand.extension = 0s;
            release(reply.ack_id);
        }
        auto& confirmation = confirmations.emplace_back();
        if (reply.confirm && exactly_once_)
            confirmation = errand.confirmation.emplace().get_future();
    }
    lock.unlock();
    wake_.notify_one();

    std::vector<Result<void>> results(replies.size());
    std::ranges::transform(confirmations, results.begin(),
                           [](auto& one) { return one.valid() ? one.get() : Result<void>{}; });
    return results;
}

void AckSender::run() {
    std::vector<Errand> failed;
    Instant next_round = Instant::clock::now() + route_.periods.lease_check;
    for (bool is_last = false; !is_last;) {
        std::unique_lock lock{mutex_};
        wake_.wait_until(lock, next_round, [this] { return closing_ || !answers_.empty(); });
        is_last = closing_;
        std::vector<Errand> errands = std::exchange(answers_, {});
        lock.unlock();

        const bool is_round = Instant::clock::now() >= next_round;
        if (is_round || is_last) {
            std::ranges::move(failed, std::back_inserter(errands));
            failed.clear();
        }
        send(errands);
        conclude(errands, is_last);
        std::ranges::move(errands, std::back_inserter(failed));
        if (is_round && !is_last) {
            extend_leases();
            next_round = Instant::clock::now() + route_.periods.lease_check;
        }
    }
}

void AckSender::send(std::span<Errand> errands) const {
    std::ranges::stable_sort(errands, {}, &Errand::extension);
    cloud::Status outage;
    while (!errands.empty()) {
        const auto alike =
            std::ranges::equal_range(errands, errands.front().extension, {}, &Errand::extension);
        const std::span<Errand> part = errands.first(std::min(alike.size(), ids_per_call));
        errands = errands.subspan(part.size());
        // After one call has met an outage, the rest need not each wait for their deadline.
        const cloud::Status status = outage.ok() ? call(part) : outage;
        if (status.code() == cloud::StatusCode::kDeadlineExceeded) outage = status;
        for (Errand& errand : part) errand.status = status_for(errand.ack_id, status);
    }
}

cloud::Status AckSender::call(std::span<const Errand> errands) const {
    grpc::ClientContext context;
    route_.address(context);
    context.set_deadline(std::chrono::system_clock::now() +
                         std::min(options_.timeout, longest_call));
    const auto with_ids = [&](auto request) {
        request.set_subscription(route_.path);
        for (const Errand& errand : errands) request.add_ack_ids(errand.ack_id);
        return request;
    };
    ::google::protobuf::Empty nothing;
    if (const auto extension = errands.front().extension) {
        auto request = with_ids(wire::ModifyAckDeadlineRequest{});
        request.set_ack_deadline_seconds(static_cast<std::int32_t>(extension->count()));
        return cloud::MakeStatusFromRpcError(
            route_.stub->ModifyAckDeadline(&context, request, &nothing));
    }
    return cloud::MakeStatusFromRpcError(
        route_.stub->Acknowledge(&context, with_ids(wire::AcknowledgeRequest{}), &nothing));
}

void AckSender::conclude(std::vector<Errand>& errands, bool is_last_try) {
    const Instant now = Instant::clock::now();
    std::vector<Errand> kept;
    std::vector<Error> unheard;
    for (Errand& errand : errands) {
        if (is_worth_retrying(errand.status) && !is_last_try && now < errand.deadline) {
            kept.push_back(std::move(errand));
            continue;
        }
        if (!errand.extension) {
            const std::scoped_lock lock{mutex_};
            release(errand.ack_id);
        }
        Result<void> result;
        if (!errand.status.ok()) {
            result = tl::unexpected(error_of(errand.status, errand.extension ? "nack" : "ack"));
            if (is_transient(errand.status)) result.error().code = ErrorCode::outcome_unknown;
        }
        if (errand.confirmation) {
            errand.confirmation->set_value(std::move(result));
        } else if (!result && !(errand.extension && is_lease_lost(errand.status))) {
            // A nack of a lease that is lost already has what it wanted.
            unheard.push_back(std::move(result).error());
        }
    }
    errands = std::move(kept);
    if (unheard.empty()) return;
    listener_.warn(fmt::format("{} answered message(s) may be delivered again: {}", unheard.size(),
                               unheard.front().message));
}

void AckSender::extend_leases() {
    const Instant now = Instant::clock::now();
    std::vector<Errand> errands;
    std::unique_lock lock{mutex_};
    for (const auto& [ack_id, lease] : leases_) {
        if (lease.due <= now) errands.push_back({ack_id, options_.lease_extension, now});
    }
    lock.unlock();
    extend(errands);
}

void AckSender::extend(std::span<Errand> errands) {
    const Instant sent = Instant::clock::now();
    send(errands);
    const Instant now = Instant::clock::now();

    // A lease that is lost shows before a handler takes the message, or when it is answered.
    const std::scoped_lock lock{mutex_};
    for (const Errand& errand : errands) {
        const auto found = leases_.find(errand.ack_id);
        if (found == leases_.end() || is_worth_retrying(errand.status)) continue;
        Lease& lease = found->second;
        lease.due = sent + extension_period();
        if (is_lease_lost(errand.status)) {
            lease.due = Instant::max();
            lease.expires = sent;
        } else if (errand.status.ok() && (exactly_once_ || now < lease.expires)) {
            // Without exactly-once delivery, the extension of a lease that has run out succeeds
            // too.
            lease.expires = sent + options_.lease_extension;
        }
    }
}

std::chrono::milliseconds AckSender::extension_period() const {
    return std::chrono::milliseconds{options_.lease_extension} / 3;
}

}  // namespace streamfile::detail::pubsub
