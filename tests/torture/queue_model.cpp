#include "tests/torture/queue_model.hpp"

#include "tests/support/must.hpp"

#include <fmt/format.h>

namespace streamfile::testing {

Outcome QueueModel::finish(Context& context, bool counts) {
    context.publish(done, context.record().payload);
    if (!counts) return ack();
    const Result<std::optional<std::string>> before = context.get(count);
    if (!before) return retry();
    context.set(count, std::to_string(std::stoull(before->value_or("0")) + 1));
    return ack();
}

void QueueModel::check(const Store& store, Event event) {
    // For each job, the sequence of its record in `done`, or 0.
    std::vector<Sequence> done_at(jobs.size());
    Reader reader = must(store.read(done, Position::sequence(checked_until_)));
    while (const std::optional<Record> record = must(reader.next())) {
        const std::size_t number = std::stoull(std::string{record->payload});
        if (std::exchange(done_at.at(number), record->sequence) != 0 && !jobs[number].may_repeat) {
            violate(fmt::format("job {} is done twice", number));
        }
        checked_until_ = record->sequence + 1;
    }
    // For each lane, when the jobs so far were all done.
    std::map<std::string, Sequence> cleared_at;
    for (std::size_t number = 0; number < jobs.size(); ++number) {
        const Job& job = jobs[number];
        const Sequence at = done_at[number];
        if (at != 0 && job.runs == Job::Runs::never) {
            violate(fmt::format("job {} is done, although an operator has dropped it", number));
        }
        if (at == 0 && job.runs == Job::Runs::once && event == Event::all_done) {
            violate(fmt::format("job {} is not done in time", number));
        }
        if (job.lane.empty() || job.runs != Job::Runs::once) continue;
        Sequence& cleared = cleared_at[job.lane];
        if (at != 0 && at < cleared) violate(fmt::format("job {} overtakes its lane", number));
        if (!job.is_delayed) cleared = std::max(cleared, at == 0 ? UINT64_MAX : at);
    }
    for (std::size_t number = 0; number < jobs.size(); ++number) {
        Job& job = jobs[number];
        job.may_repeat |= job.lane.empty() && done_at[number] == 0;
        job.runs = event == Event::seek_to_end ? Job::Runs::never : Job::Runs::once;
    }
}

void QueueModel::check_count(const Store& store) {
    const std::string counted = must(store.get(count)).value_or("0");
    if (counted != std::to_string(checked_until_ - 1)) {
        violate(fmt::format("{} jobs are done, and {} counted", checked_until_ - 1, counted));
    }
}

}  // namespace streamfile::testing
