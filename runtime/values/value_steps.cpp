#include "runtime/values/value_steps.hpp"

#include "format/file/entry.hpp"

#include <algorithm>
#include <map>

namespace streamfile::detail {

bool add_steps(std::span<const SettledSteps> messages, Commit& commit) {
    using Kind = ValueStep::Kind;
    // A batch that is retried as a whole has changed nothing, so its messages need not agree.
    const bool is_retried = std::ranges::all_of(messages, &SettledSteps::is_retried);
    std::vector<const ValueStep*> steps;
    for (const auto& [own_steps, keeps_changes, retried] : messages) {
        for (const ValueStep& step : own_steps) {
            if (step.kind == Kind::change && !keeps_changes) continue;
            if (step.kind != Kind::read_of_change || !is_retried) steps.push_back(&step);
        }
    }
    std::ranges::sort(steps, {}, &ValueStep::number);

    std::map<std::string_view, const ValueStep*> changes;
    for (const ValueStep* step : steps) {
        switch (step->kind) {
            case Kind::read:
                commit.require_value(step->name, step->value);
                break;
            case Kind::listing:
                commit.require(entry_name(Space::listing, step->name), step->value);
                break;
            case Kind::change:
                changes[step->name] = step;
                break;
            case Kind::read_of_change:
                const auto change = changes.find(step->name);
                if (change == changes.end() || change->second->value != step->value) return false;
        }
    }
    for (const auto& [name, change] : changes) {
        change->value ? commit.set_value(name, *change->value, change->lifetime)
                      : commit.erase_value(name);
    }
    return true;
}

}  // namespace streamfile::detail
