#include "runtime/values/value_view.hpp"

#include "engine/log/live_log.hpp"
#include "engine/store/handle.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"

namespace streamfile::detail {

void ValueView::note_read(User user, SeenValues::value_type& read) {
    auto& [name, seen] = read;
    if (seen.user == user.id) return;
    const auto kind = seen.is_changed ? ValueStep::Kind::read_of_change : ValueStep::Kind::read;
    user.steps.push_back({kind, step_count_++, name, seen.value});
    if (!seen.is_changed) seen.user = user.id;
}

Result<std::optional<std::string>> ValueView::get(const Store& store, User user,
                                                  std::string_view name) {
    const Lock lock{mutex_};
    auto found = seen_.find(name);
    if (found == seen_.end()) {
        Seen seen;
        seen.value = SF_TRY(store.get(name));
        found = seen_.emplace(name, std::move(seen)).first;
    }
    note_read(user, *found);
    return found->second.value;
}

Result<std::vector<NamedValue>> ValueView::scan(const Store& store, User user,
                                                std::string_view prefix) {
    std::vector<NamedValue> values;
    ValueDigest digest;
    Cursor<NamedValue> cursor = SF_TRY(store.scan(prefix));
    while (std::optional<NamedValue> found = SF_TRY(cursor.next())) {
        digest.add(found->name, found->value);
        values.push_back(*std::move(found));
    }
    const Timestamp now = SF_TRY(Access::handle(store).live())->clock().wall();

    const Lock lock{mutex_};
    user.steps.push_back(
        {ValueStep::Kind::listing, step_count_++, std::string{prefix}, digest.encoded()});
    std::erase_if(values, [&](const NamedValue& stored) SF_REQUIRES(mutex_) {
        const auto found = seen_.find(stored.name);
        return found != seen_.end() && found->second.is_changed;
    });
    for (auto at = seen_.lower_bound(prefix); at != seen_.end() && at->first.starts_with(prefix);
         ++at) {
        const auto& [value, lifetime, changer, is_changed] = at->second;
        if (!is_changed) continue;
        note_read(user, *at);
        const StoredValue stored{{},
                                 std::chrono::ceil<std::chrono::milliseconds>(
                                     lifetime.value_or(std::chrono::nanoseconds{0})),
                                 now};
        if (value) values.push_back({at->first, *value, stored.expiry()});
    }
    std::ranges::sort(values, {}, &NamedValue::name);
    return values;
}

void ValueView::change(User user, std::string_view name, std::optional<std::string_view> value,
                       std::optional<std::chrono::nanoseconds> lifetime) {
    const Lock lock{mutex_};
    const ValueStep& step =
        user.steps.emplace_back(ValueStep{ValueStep::Kind::change, step_count_++, std::string{name},
                                          std::optional<std::string>{value}, lifetime});
    seen_[step.name] = {step.value, lifetime, user.id, true};
}

void ValueView::take_over(User user) {
    using Kind = ValueStep::Kind;
    const Lock lock{mutex_};
    for (ValueStep& step : user.steps) {
        step.number = step_count_++;
        if (step.kind == Kind::read_of_change) step.kind = Kind::read;
        if (step.kind == Kind::listing) continue;
        seen_[step.name] = {step.value, step.lifetime, user.id, step.kind == Kind::change};
    }
}

}  // namespace streamfile::detail
