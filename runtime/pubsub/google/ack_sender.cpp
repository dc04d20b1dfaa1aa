#include "runtime/pubsub/google/ack_sender.hpp"

#include "engine/threads/background_thread.hpp"
#include "format/errors/try.hpp"

#include <google/cloud/grpc_error_delegate.h>

namespace streamfile::detail::pubsub {
namespace {

using namespace std::chrono_literals;

/// A new lease is first extended after this long. A message arrives with a lease of 10 s or more,
/// so the wait is safe, and most messages are answered without needing an extension.
constexpr std::chrono::milliseconds first_extension_after = 2s;
constexpr std::chrono::milliseconds longest_call = 10s;
/// This many ack ids keep a request under the service's limit of 512 kB.
constexpr std::size_t ids_per_call = 1000;

/// Returns the status of one ack id, given the status of its call. Under exactly-once delivery a
/// failed call lists the ids that failed, and the others have succeeded.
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

/// Whether a status from `status_for` says that the service no longer knows the ack id, which means
/// that the message's lease is lost.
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
        const Lock lock{mutex_};
        closing_ = true;
    }
    work_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void AckSender::lease(std::span<const Received> messages) {
    const Instant now = Instant::clock::now();
    std::vector<Update> first_extensions;
    {
        const Lock lock{mutex_};
        for (const Received& received : messages) {
            release(received.ack_id);
            const Lease lease{now + std::min(first_extension_after, extension_period()),
                              now + options_.lease_extension, received.message.size_bytes()};
            leases_.emplace(received.ack_id, lease);
            leased_bytes_ += lease.bytes;
            if (exactly_once_)
                first_extensions.push_back({received.ack_id, options_.lease_extension, now});
        }
    }
    // A lease extension that reached the service after a nack would undo the nack, so extensions
    // normally go through the sender's thread, which also sends the nacks. These first extensions
    // are safe to send from the calling thread: no handler has seen their messages yet, so none has
    // been nacked.
    extend(first_extensions);
}

bool AckSender::keep_if_leased(const std::string& ack_id) {
    const Lock lock{mutex_};
    const auto lease = leases_.find(ack_id);
    if (lease != leases_.end() && Instant::clock::now() < lease->second.expires) return true;
    release(ack_id);
    return false;
}

void AckSender::release(const std::string& ack_id) {
    const auto lease = leases_.extract(ack_id);
    if (!lease) return;
    SF_ASSERT(leased_bytes_ >= lease.mapped().bytes);
    leased_bytes_ -= lease.mapped().bytes;
    room_.notify_one();
}

bool AckSender::wait_for_room(const std::stop_token& stop) {
    const WakeOnStop wake{stop, mutex_, room_};
    const Lock lock{mutex_};
    room_.wait_until(mutex_, [&]() SF_REQUIRES(mutex_) {
        return stop.stop_requested() || (leases_.size() < options_.max_outstanding_messages &&
                                         leased_bytes_ < options_.max_outstanding_bytes);
    });
    return !stop.stop_requested();
}

std::vector<Result<void>> AckSender::answer(std::span<const Reply> replies) {
    if (replies.empty()) return {};
    const Instant deadline = after(Instant::clock::now(), options_.timeout);
    std::vector<std::future<Result<void>>> confirmations;

    {
        const Lock lock{mutex_};
        if (closing_) return {replies.size(), fail(ErrorCode::closed, "the app has stopped")};
        for (const Reply& reply : replies) {
            Update& update = answers_.emplace_back(Update{reply.ack_id, std::nullopt, deadline});
            // Stop extending a nacked message's lease at once. For an ack, go on extending it until
            // `complete` has the final result, since sending the ack may take many tries.
            if (reply.answer == Answer::nack) {
                update.extension = 0s;
                release(reply.ack_id);
            }
            auto& confirmation = confirmations.emplace_back();
            if (reply.confirm && exactly_once_)
                confirmation = update.confirmation.emplace().get_future();
        }
    }
    work_.notify_one();

    std::vector<Result<void>> results(replies.size());
    std::ranges::transform(confirmations, results.begin(),
                           [](auto& one) { return one.valid() ? one.get() : Result<void>{}; });
    return results;
}

void AckSender::run() {
    std::vector<Update> failed;
    Instant next_check = Instant::clock::now() + route_.periods.lease_check;
    for (bool is_last = false; !is_last;) {
        std::vector<Update> updates;
        {
            const Lock lock{mutex_};
            const auto has_work = [this]()
                                      SF_REQUIRES(mutex_) { return closing_ || !answers_.empty(); };
            work_.wait_until(mutex_, has_work, next_check);
            is_last = closing_;
            updates = std::exchange(answers_, {});
        }

        const bool is_check_due = Instant::clock::now() >= next_check;
        if (is_check_due || is_last) {
            std::ranges::move(failed, std::back_inserter(updates));
            failed.clear();
        }
        send(updates);
        complete(updates, is_last);
        std::ranges::move(updates, std::back_inserter(failed));
        if (is_check_due && !is_last) {
            extend_leases();
            next_check = Instant::clock::now() + route_.periods.lease_check;
        }
    }
}

void AckSender::send(std::span<Update> updates) const {
    std::ranges::stable_sort(updates, {}, &Update::extension);
    cloud::Status outage;
    while (!updates.empty()) {
        const auto alike =
            std::ranges::equal_range(updates, updates.front().extension, {}, &Update::extension);
        const std::span<Update> part = updates.first(std::min(alike.size(), ids_per_call));
        updates = updates.subspan(part.size());
        // Once one call has timed out, make no more calls. The remaining updates get the same
        // status, so that they do not each wait for a timeout.
        const cloud::Status status = outage.ok() ? call(part) : outage;
        if (status.code() == cloud::StatusCode::kDeadlineExceeded) outage = status;
        for (Update& update : part) update.status = status_for(update.ack_id, status);
    }
}

cloud::Status AckSender::call(std::span<const Update> updates) const {
    SF_ASSERT(!updates.empty() && updates.size() <= ids_per_call);
    SF_ASSERT(updates.front().extension == updates.back().extension);
    grpc::ClientContext context;
    route_.add_routing(context);
    context.set_deadline(std::chrono::system_clock::now() +
                         std::min(options_.timeout, longest_call));
    const auto with_ids = [&](auto request) {
        request.set_subscription(route_.path);
        for (const Update& update : updates) request.add_ack_ids(update.ack_id);
        return request;
    };
    ::google::protobuf::Empty nothing;
    if (const auto extension = updates.front().extension) {
        auto request = with_ids(wire::ModifyAckDeadlineRequest{});
        request.set_ack_deadline_seconds(static_cast<std::int32_t>(extension->count()));
        return cloud::MakeStatusFromRpcError(
            route_.stub->ModifyAckDeadline(&context, request, &nothing));
    }
    return cloud::MakeStatusFromRpcError(
        route_.stub->Acknowledge(&context, with_ids(wire::AcknowledgeRequest{}), &nothing));
}

void AckSender::complete(std::vector<Update>& updates, bool is_last_try) {
    const Instant now = Instant::clock::now();
    std::vector<Update> kept;
    std::vector<Error> unreported;
    for (Update& update : updates) {
        SF_ASSERT(!update.extension || *update.extension == 0s);
        if (is_worth_retrying(update.status) && !is_last_try && now < update.deadline) {
            kept.push_back(std::move(update));
            continue;
        }
        if (!update.extension) {
            const Lock lock{mutex_};
            release(update.ack_id);
        }
        Result<void> result;
        if (!update.status.ok()) {
            result = tl::unexpected(error_of(update.status, update.extension ? "nack" : "ack"));
            if (is_transient(update.status)) result.error().code = ErrorCode::outcome_unknown;
        }
        if (update.confirmation) {
            update.confirmation->set_value(std::move(result));
        } else if (!result && !(update.extension && is_lease_lost(update.status))) {
            // Warn of the failure. The condition above leaves out a nack that failed because its
            // lease was lost: that message comes again, just as the nack asked.
            unreported.push_back(std::move(result).error());
        }
    }
    updates = std::move(kept);
    if (unreported.empty()) return;
    listener_.warn(fmt::format("{} answered message(s) may be delivered again: {}",
                               unreported.size(), unreported.front().message));
}

void AckSender::extend_leases() {
    const Instant now = Instant::clock::now();
    std::vector<Update> updates;
    {
        const Lock lock{mutex_};
        for (const auto& [ack_id, lease] : leases_) {
            if (lease.due <= now) updates.push_back({ack_id, options_.lease_extension, now});
        }
    }
    extend(updates);
}

void AckSender::extend(std::span<Update> updates) {
    const Instant sent = Instant::clock::now();
    send(updates);
    const Instant now = Instant::clock::now();

    // If an extension shows that a lease is lost, mark the lease as expired and report nothing yet.
    // The loss comes to light in `keep_if_leased`, before a handler takes the message, or when the
    // service refuses the message's ack.
    const Lock lock{mutex_};
    for (const Update& update : updates) {
        const auto found = leases_.find(update.ack_id);
        if (found == leases_.end() || is_worth_retrying(update.status)) continue;
        Lease& lease = found->second;
        lease.due = sent + extension_period();
        if (is_lease_lost(update.status)) {
            lease.due = Instant::max();
            lease.expires = sent;
        } else if (update.status.ok() && (exactly_once_ || now < lease.expires)) {
            // Without exactly-once delivery, the service reports success even for extending a lease
            // that has already run out. So in that mode, trust a success only if it arrived before
            // the lease expired.
            lease.expires = sent + options_.lease_extension;
        }
    }
}

std::chrono::milliseconds AckSender::extension_period() const {
    return std::chrono::milliseconds{options_.lease_extension} / 3;
}

}  // namespace streamfile::detail::pubsub
