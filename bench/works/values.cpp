#include "bench/harness/interruption.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"
#include "tools/text/quantity.hpp"

#include <random>

namespace streamfile::bench {
namespace {

constexpr std::size_t value_bytes = 100;

/// Loads, reads and writes the values of one system. Names follow each other in no order.
class ValueRun {
public:
    ValueRun(Arena& arena, System& system, std::uint64_t count)
        : arena_(arena),
          system_(system),
          method_(system.traits().method),
          count_(count),
          setting_(tools::counted(count, "value")) {}

    Result<void> run() {
        table_ = SF_TRY(system_.open_values(arena_.file(), count_ * value_bytes));
        if (!table_) return {};
        arena_.announce(work::value_load, method_);
        const Clock::time_point start = Clock::now();
        for (std::uint64_t first = 0; first < count_; first += records_per_commit) {
            SF_TRY(write({first, std::min(first + records_per_commit, count_)}));
            SF_TRY(check_not_interrupted());
        }
        SF_TRY(table_->sync());
        arena_.record(work::value_load, method_,
                      per_second(static_cast<double>(count_), Clock::now() - start), setting_);

        SF_TRY(arena_.scratch().make_warm());
        SF_TRY(repeat(work::value_read, [&](std::uint64_t number) -> Result<void> {
            const std::optional<std::string> value = SF_TRY(table_->get(name_of(number)));
            return check_read_back(method_, value == workload_.payload(number));
        }));
        return repeat(work::value_write,
                      [&](std::uint64_t number) { return write({number, number + 1}); });
    }

private:
    static std::string name_of(std::uint64_t number) {
        return fmt::format("balance/{:08x}", static_cast<std::uint32_t>(number * 0x9E3779B1));
    }

    Result<void> write(Span numbers) {
        values_.clear();
        for (std::uint64_t number = numbers.first; number < numbers.end; ++number) {
            values_.emplace_back(name_of(number), workload_.payload(number));
        }
        return table_->set(values_);
    }

    /// Calls `call` with the numbers of random values for `Settings::duration`, and records the
    /// rate.
    Result<void> repeat(const Work& work, const std::function<Result<void>(std::uint64_t)>& call) {
        if (!arena_.wants(work)) return {};
        arena_.announce(work, method_);
        std::mt19937_64 random{1};
        const Clock::time_point start = Clock::now();
        double calls = 0;
        do {
            for (int count = 0; count < 64; ++count, ++calls) SF_TRY(call(random() % count_));
        } while (Clock::now() - start < arena_.settings().duration);
        arena_.record(work, method_, per_second(calls, Clock::now() - start), setting_);
        return {};
    }

    Arena& arena_;
    System& system_;
    Method method_;
    std::uint64_t count_;
    std::string setting_;
    Workload workload_{value_bytes, 1};
    std::unique_ptr<ValueTable> table_;
    ValueTable::Values values_;
};

}  // namespace

Result<void> measure_values(Arena& arena, const Systems& systems) {
    std::vector<Arena::Turn> turns;
    for (const std::unique_ptr<System>& system : systems) {
        turns.emplace_back(
            [&] { return ValueRun{arena, *system, 10 * arena.settings().keys}.run(); });
    }
    return arena.run_turns({work::value_load, work::value_read, work::value_write}, turns);
}

}  // namespace streamfile::bench
