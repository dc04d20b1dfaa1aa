#pragma once

#include "engine/log/log.hpp"
#include "format/file/key_filter.hpp"

#include <map>

namespace streamfile::detail {

struct Pin {
    Sequence sequence = 0;
    std::string subscription;
};

/// What the subscriptions of a log still need. The pins of subscriptions to one key are loaded at
/// once. A pattern may have millions, so those are looked up key by key.
class Pins {
public:
    /// No pins at all.
    Pins() = default;
    /// `log` must outlive the result.
    static Result<Pins> load(Log& log);

    /// The key's lowest pin. A pattern that has no pin in the key yet needs all of it.
    [[nodiscard]] Result<std::optional<Pin>> lowest(std::string_view key) const;

    /// The lowest pin of each key that a subscription reads by name.
    [[nodiscard]] const std::map<std::string, Pin, std::less<>>& by_name() const {
        return by_name_;
    }
    /// The keys that each subscription to a pattern reads, by the subscription's name.
    [[nodiscard]] const std::map<std::string, KeyFilter>& patterns() const { return patterns_; }

private:
    Log* log_ = nullptr;
    std::map<std::string, Pin, std::less<>> by_name_;
    std::map<std::string, KeyFilter> patterns_;
};

}  // namespace streamfile::detail
