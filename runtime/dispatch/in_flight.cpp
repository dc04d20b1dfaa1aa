#include "runtime/dispatch/in_flight.hpp"

#include "runtime/delivery/owned_record.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t default_messages = 1024;
/// A batch takes no more messages once it has this many bytes, so that its retry copies or dead
/// letters fit in one commit.
constexpr std::size_t max_batch_bytes = std::size_t{64} << 20;

bool is_available(const Delivery& delivery) {
    const Partition* partition = delivery.hold->partition;
    return partition == nullptr || partition->taken == 0;
}

}  // namespace

InFlight::InFlight(const Settings& settings, std::size_t batch_size)
    : batch_size_(batch_size),
      max_messages_(settings.in_flight_messages.value_or(
          std::max(default_messages, 2 * settings.workers * batch_size))),
      max_bytes_(settings.in_flight_bytes),
      ordering_(settings.ordering) {}

Hold InFlight::admit(const Record& record) {
    const Hold hold{size_bytes(record)};
    bytes_ += hold.bytes;
    ++messages_;
    return hold;
}

void InFlight::release(const Hold& hold) {
    if (Partition* partition = hold.partition) {
        const Lock lock{mutex_};
        SF_ASSERT(partition->taken > 0);
        if (--partition->taken == 0) {
            available_ += partition->queued;
            if (partition->queued == 0) partitions_.erase(partitions_.find(partition->key));
        }
    }
    SF_ASSERT(messages_ > 0 && bytes_ >= hold.bytes);
    bytes_ -= hold.bytes;
    --messages_;
}

void InFlight::push(std::unique_ptr<Delivery> delivery) {
    SF_ASSERT(!delivery->hold);
    delivery->hold = admit(delivery->record);
    const Lock lock{mutex_};
    if (ordering_ == Ordering::per_partition && !delivery->record.partition_key.empty()) {
        const std::string key{delivery->record.partition_key};
        Partition& partition = partitions_.try_emplace(key, key).first->second;
        ++partition.queued;
        delivery->hold->partition = &partition;
    }
    queue_.push_back(std::move(delivery));
    if (is_available(*queue_.back())) ++available_;
}

bool InFlight::has_batch() const {
    const Lock lock{mutex_};
    return available_ >= batch_size_;
}

std::optional<Instant> InFlight::waiting_since() const {
    const Lock lock{mutex_};
    if (available_ == 0) return std::nullopt;
    return queue_.front()->arrived;
}

InFlight::Batch InFlight::take() {
    const Lock lock{mutex_};
    const std::size_t wanted = std::min(batch_size_, available_);
    Batch batch;
    std::size_t batch_bytes = 0;
    for (auto at = queue_.begin(); batch.size() < wanted && batch_bytes < max_batch_bytes;) {
        if (is_available(**at)) {
            batch_bytes += (*at)->hold->bytes;
            batch.push_back(std::move(*at));
            at = queue_.erase(at);
        } else {
            ++at;
        }
    }
    mark_taken(batch);
    return batch;
}

InFlight::Batch InFlight::take_from(Sequence first) {
    const Lock lock{mutex_};
    Batch batch;
    for (auto& delivery : queue_) {
        if (delivery->record.sequence >= first) batch.push_back(std::move(delivery));
    }
    std::erase(queue_, nullptr);
    mark_taken(batch);
    return batch;
}

void InFlight::mark_taken(const Batch& batch) {
    for (const auto& delivery : batch) {
        if (Partition* partition = delivery->hold->partition) {
            SF_ASSERT(partition->queued > 0);
            SF_ASSERT(partition->taken > 0 || available_ >= partition->queued);
            if (partition->taken++ == 0) available_ -= partition->queued;
            --partition->queued;
        } else {
            SF_ASSERT(available_ > 0);
            --available_;
        }
    }
}

}  // namespace streamfile::detail
