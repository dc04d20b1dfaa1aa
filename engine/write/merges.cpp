#include "engine/write/merges.hpp"

#include "engine/catalog/run_cursor.hpp"
#include "engine/write/run_writer.hpp"
#include "format/errors/try.hpp"
#include "format/file/value.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t least_merged_runs = 4;

/// Returns how many runs, from the first of `runs` on, could be merged.
std::size_t mergeable_count(std::span<const ListedRun> runs) {
    std::size_t count = 0;
    for (std::uint64_t newer_bytes = 0; const ListedRun& listed : runs) {
        const bool is_larger = count > 0 && listed.run.size_bytes > newer_bytes + newer_bytes / 2;
        if (listed.is_damaged || listed.merge || is_larger) break;
        newer_bytes += listed.run.size_bytes;
        ++count;
    }
    return count;
}

enum class MergeStep : std::uint8_t { under_way, ended, met_damage };

/// Takes `merge` one step further. `has_older_runs` says whether any run is older than `inputs`.
Result<MergeStep> advance_merge(Appender& appender, Merge& merge, std::span<ListedRun> inputs,
                                bool has_older_runs, std::uint64_t step_bytes) {
    RunWriter output{appender};
    if (merge.output.last_name >= merge.next_name || !SF_TRY(output.reopen(merge.output))) {
        if (!merge.output.empty()) merge = {merge.input_count, {}, {}};
    }
    MergedCursor cursor{appender.log().pages(), inputs, {}, merge.next_name};
    const Timestamp now = appender.log().clock().wall();
    MergeStep step = MergeStep::ended;
    for (std::uint64_t read_bytes = 0;;) {
        const Result<bool> advanced = cursor.advance();
        // A page that cannot be read must not fail the checkpoint, and with it every commit. Those
        // who need its names get the error.
        if (!advanced) {
            inputs[cursor.failed_run()].is_damaged = true;
            step = MergeStep::met_damage;
            break;
        }
        if (!*advanced) break;
        if (read_bytes >= step_bytes) {
            merge.next_name = cursor.name();
            step = MergeStep::under_way;
            break;
        }
        // A row counts as it does in `Catalog::spillable_bytes`, which sets the pace.
        const bool is_row = is_in(Space::row, cursor.name());
        read_bytes += cursor.name().size() +
                      (is_row ? typical_row_bytes : cursor.value().value_or("").size());
        const auto value = unless_expired({cursor.name(), cursor.value()}, now);
        // A tombstone is needed only to hide a value in an older run.
        if (value || has_older_runs) SF_TRY(output.add(cursor.name(), value));
    }
    merge.output = SF_TRY(output.finish());
    return step;
}

}  // namespace

void plan_merges(RunList& runs) {
    for (std::size_t index = 0; index < runs.size();) {
        std::optional<Merge>& merge = runs[index].merge;
        const std::size_t count = mergeable_count(std::span{runs}.subspan(index));
        if (count >= least_merged_runs) merge = Merge{count, {}, {}};
        index += merge ? merge->input_count : 1;
    }
}

Result<void> advance_merges(Appender& appender, RunList& runs, std::uint64_t step_bytes) {
    RunList result;
    for (std::span left{runs}; !left.empty();) {
        std::optional<Merge>& merge = left.front().merge;
        const std::span<ListedRun> inputs = left.first(merge ? merge->input_count : 1);
        left = left.subspan(inputs.size());
        if (merge) {
            const MergeStep step =
                SF_TRY(advance_merge(appender, *merge, inputs, !left.empty(), step_bytes));
            if (step == MergeStep::ended) {
                if (!merge->output.empty()) result.push_back({merge->output});
                continue;
            }
            if (step == MergeStep::met_damage) merge.reset();
        }
        result.insert(result.end(), inputs.begin(), inputs.end());
    }
    runs = std::move(result);
    return {};
}

}  // namespace streamfile::detail
