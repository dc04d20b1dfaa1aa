// The same work through the C interface and through C++. Each round does it both ways, so that a
// change in the machine's speed affects both, and `c_to_cpp` is the ratio of their speeds.

#include <streamfile/streamfile.h>
#include <streamfile/store.hpp>

#include "bench/harness/scratch_dir.hpp"

#include <benchmark/benchmark.h>
#include <algorithm>
#include <stdexcept>

namespace streamfile::bench {
namespace {

constexpr int records_in_round = 20'000;
constexpr int records_in_batch = 1000;
constexpr int rounds = 101;

void check(sf_status status) {
    if (status != SF_OK) throw std::runtime_error{sf_last_error()};
}

/// A file for each interface to write, with commits that are only `written`. Both read the same.
struct TwoFiles {
    TwoFiles() {
        sf_store_options options{};
        options.struct_size = sizeof options;
        options.flags = SF_OPEN_WRITTEN;
        check(sf_open((directory.path() / "c.ss").c_str(), &options, &c));
        check(sf_batch_new(&c_batch));
        record.struct_size = sizeof record;
        record.key = "orders";
        record.payload = {payload.data(), payload.size()};
    }
    TwoFiles(const TwoFiles&) = delete;
    TwoFiles& operator=(const TwoFiles&) = delete;
    ~TwoFiles() {
        sf_batch_free(c_batch);
        check(sf_close(c));
    }

    void append_in_c() const {
        for (int count = 0; count < records_in_round; ++count)
            check(sf_append(c, &record, nullptr));
    }
    void append_in_cpp() {
        for (int count = 0; count < records_in_round; ++count)
            cpp.append({.key = "orders", .payload = payload}).value();
    }

    void commit_in_c() const {
        for (int done = 0; done < records_in_round; done += records_in_batch) {
            check(sf_batch_clear(c_batch));
            for (int count = 0; count < records_in_batch; ++count)
                check(sf_batch_add(c_batch, &record));
            check(sf_commit(c, c_batch, nullptr, 0));
        }
    }
    void commit_in_cpp() {
        for (int done = 0; done < records_in_round; done += records_in_batch) {
            cpp_batch.clear();
            for (int count = 0; count < records_in_batch; ++count)
                cpp_batch.add({.key = "orders", .payload = payload});
            cpp.commit(cpp_batch).value();
        }
    }

    void read_in_c() const {
        sf_reader* reader = nullptr;
        check(sf_read(c, "orders", nullptr, &reader));
        const sf_record* read = nullptr;
        for (int count = 0; count < records_to_read; ++count) {
            check(sf_reader_next(reader, 0, &read));
            benchmark::DoNotOptimize(read->payload.size);
        }
        sf_reader_free(reader);
    }
    void read_in_cpp() const {
        Reader reader = c_file.read("orders").value();
        for (int count = 0; count < records_to_read; ++count)
            benchmark::DoNotOptimize(reader.next().value().value().payload.size());
    }

    void flush() {
        check(sf_flush(c));
        or_throw(cpp.flush());
    }

    static constexpr int rounds_to_read = 10;
    static constexpr int records_to_read = rounds_to_read * records_in_round;

    ScratchDir directory = ScratchDir::create(".", std::uint64_t{2} << 30).value();
    std::string payload = std::string(256, 'p');
    Store cpp =
        Store::open(directory.path() / "cpp.ss", {.durability = Durability::written}).value();
    Store c_file = Store::open(directory.path() / "c.ss").value();
    Batch cpp_batch;
    sf_store* c = nullptr;
    sf_batch* c_batch = nullptr;
    sf_new_record record{};
};

template <class InC, class InCpp>
void compare(benchmark::State& state, TwoFiles& files, InC in_c, InCpp in_cpp, int records) {
    const auto seconds_of = [&](auto work) {
        files.flush();
        const auto start = std::chrono::steady_clock::now();
        std::invoke(work, files);
        return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
    };
    std::vector<double> ratios;
    std::vector<double> c_rates;
    while (state.KeepRunning()) {
        const bool is_c_first = ratios.size() % 2 == 0;
        const double first = is_c_first ? seconds_of(in_c) : seconds_of(in_cpp);
        const double second = is_c_first ? seconds_of(in_cpp) : seconds_of(in_c);
        ratios.push_back(is_c_first ? second / first : first / second);
        c_rates.push_back(records / (is_c_first ? first : second));
    }
    const auto median = [](std::vector<double>& values) {
        std::ranges::sort(values);
        return values.at(values.size() / 2);
    };
    state.counters["c_to_cpp"] = median(ratios);
    state.counters["c_records_per_second"] = median(c_rates);
}

void c_appends_one_by_one(benchmark::State& state) {
    TwoFiles files;
    compare(state, files, &TwoFiles::append_in_c, &TwoFiles::append_in_cpp, records_in_round);
}

void c_appends_in_batches(benchmark::State& state) {
    TwoFiles files;
    compare(state, files, &TwoFiles::commit_in_c, &TwoFiles::commit_in_cpp, records_in_round);
}

void c_reads(benchmark::State& state) {
    TwoFiles files;
    for (int round = 0; round < TwoFiles::rounds_to_read; ++round) files.commit_in_c();
    files.flush();
    or_throw(files.directory.make_warm());
    compare(state, files, &TwoFiles::read_in_c, &TwoFiles::read_in_cpp, TwoFiles::records_to_read);
}

BENCHMARK(c_appends_one_by_one)->Iterations(rounds);
BENCHMARK(c_appends_in_batches)->Iterations(rounds);
BENCHMARK(c_reads)->Iterations(rounds);

}  // namespace
}  // namespace streamfile::bench
