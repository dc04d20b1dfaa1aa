#include "engine/log/pins.hpp"

#include "engine/log/catalog_scan.hpp"
#include "engine/log/lookup.hpp"

namespace streamfile::detail {

Result<Pins> Pins::load(Log& log) {
    Pins pins;
    pins.log_ = &log;
    SF_TRY(for_each_entry(log, entry_name(Space::pin), [&](const OwnedEntry& entry) {
        const std::size_t slash = entry.name.find('/');
        if (slash == std::string::npos) return Result<void>{};
        const Pin pin{decode_pin(entry.value), entry.name.substr(slash + 1)};
        Pin& lowest = pins.by_name_.try_emplace(entry.name.substr(1, slash - 1), pin).first->second;
        if (pin.sequence < lowest.sequence) lowest = pin;
        return Result<void>{};
    }));
    SF_TRY(for_each_entry(log, entry_name(Space::pattern), [&](const OwnedEntry& entry) {
        pins.patterns_.emplace(entry.name.substr(1), decode_key_filter(entry.value));
        return Result<void>{};
    }));
    return pins;
}

Result<std::optional<Pin>> Pins::lowest(std::string_view key) const {
    std::optional<Pin> lowest;
    if (const auto found = by_name_.find(key); found != by_name_.end()) lowest = found->second;
    for (const auto& [subscription, filter] : patterns_) {
        if (!filter.matches(key)) continue;
        const auto stored = SF_TRY(find_entry(*log_, pattern_pin_name(subscription, key)));
        const Sequence sequence = decode_pin(stored.value_or(""));
        if (!lowest || sequence < lowest->sequence) lowest = Pin{sequence, subscription};
    }
    return lowest;
}

}  // namespace streamfile::detail
