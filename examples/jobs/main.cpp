// A job queue with two priorities, delayed jobs and jobs that repeat. Start as many workers as you
// like, and kill any of them at any moment. Each run of a job is still recorded exactly once.
//
//     jobs jobs.ss work &
//     jobs jobs.ss work &
//     jobs jobs.ss add '{"name":"thumbnail","work_ms":300}'
//     jobs jobs.ss add '{"name":"reset password","is_urgent":true}'
//     jobs jobs.ss add '{"name":"reminder","delay_ms":5000}'
//     jobs jobs.ss add '{"name":"report","every_ms":1000,"runs":10}'
//     ssdump waiting jobs.ss
//     ssdump jobs.ss --key done --follow

#include <streamfile/app.hpp>
#include <streamfile/json.hpp>

#include <unistd.h>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>
#include <thread>

namespace sf = streamfile;
using namespace std::chrono_literals;

namespace {

struct Job {
    std::string name;
    bool is_urgent = false;
    std::uint32_t delay_ms = 0;
    /// Stands in for real work.
    std::uint32_t work_ms = 0;
    std::uint32_t every_ms = 0;
    std::uint32_t runs = 1;
    /// The number of this run.
    std::uint32_t run = 1;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Job, name, is_urgent, delay_ms, work_ms, every_ms,
                                                runs, run)

struct Done {
    std::string name;
    std::uint32_t run = 0;
    int worker = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Done, name, run, worker)

std::string_view key_of(const Job& job) {
    return job.is_urgent ? "jobs.urgent" : "jobs.normal";
}

/// The result, the next run and the ack are one commit. So a job that repeats neither dies out nor
/// doubles, whenever its worker is killed.
sf::Outcome run_job(const Job& job, sf::Context& context) {
    std::this_thread::sleep_for(1ms * job.work_ms);
    context.publish("done", Done{job.name, job.run, getpid()});
    if (job.run < job.runs) {
        Job next = job;
        ++next.run;
        // Counting from when this run was due keeps the runs from drifting.
        const sf::Timestamp due =
            sf::deliver_at(context.record()).value_or(context.record().timestamp);
        context.publish(key_of(next), next, {.deliver_at = due + 1ms * job.every_ms});
    }
    return sf::ack();
}

int work(const char* path) {
    // With one thread for both keys, a worker takes a normal job only if no urgent one is ready.
    sf::App app{"jobs", {.max_threads = 1}};
    auto& file = app.broker(sf::FileBroker{path});
    for (const bool is_urgent : {true, false}) {
        file.subscribe<Job>(key_of({.name = "", .is_urgent = is_urgent}), run_job)
            .shared()
            .priority(is_urgent ? 1 : 0)
            .timeout(1min)
            .max_attempts(20)
            .dead_letter("jobs.dead");
    }
    return app.run_main();
}

sf::Result<sf::Appended> add(const char* path, std::string_view text) {
    const sf::Result<Job> job = sf::Json<Job>::decode(text);
    if (!job) return tl::unexpected(job.error());
    sf::NewRecord record{.key = key_of(*job), .payload = text};
    if (job->delay_ms > 0)
        record.deliver_at = std::chrono::system_clock::now() + 1ms * job->delay_ms;
    return sf::Store::open(path).and_then([&](sf::Store store) { return store.append(record); });
}

}  // namespace

int main(int argc, char** argv) {
    const std::string_view command = argc > 2 && argv[1][0] != '-' ? argv[2] : "";
    if (command == "work" && argc == 3) return work(argv[1]);
    if (command != "add" || argc != 4) {
        std::cerr << "usage: jobs FILE work\n       jobs FILE add JSON\n";
        return 2;
    }
    const sf::Result<sf::Appended> added = add(argv[1], argv[3]);
    if (!added) std::cerr << "jobs: " << added.error().message << '\n';
    return added ? 0 : 1;
}
