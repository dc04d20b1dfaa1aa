#include <streamfile/stdio_broker.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/completions.hpp"
#include "runtime/stdio_broker/pipe_input.hpp"

#include <unistd.h>

namespace streamfile {
namespace detail {
namespace {

constexpr std::size_t copies_at_once = 256;

/// Set while a `StdioBroker` runs. A second one in the same process is refused, because each would
/// read pieces of the other's lines.
std::atomic<bool> streams_in_use{false};

class StdioConnection final : public Connection {
public:
    StdioConnection(const StdioBrokerOptions& options, const AppEnvironment& environment,
                    std::string run_id)
        : is_test_(environment.sandbox.has_value()),
          clock_(environment.engine.clock),
          scheduler_(environment.scheduler),
          output_(std::make_shared<PipeOutput>(environment)),
          stage_(std::make_shared<Stage>(options, output_, environment, std::move(run_id))),
          intake_(std::make_shared<Intake>(stage_, output_, options.pass_through, environment)),
          input_(
              std::make_shared<PipeInput>(intake_, stage_, output_, options.linger, environment)),
          completions_(std::make_shared<Completions>(environment.control)) {}

    Result<void> open() {
        if (is_test_) return {};
        SF_TRY(check_standard_stream(STDOUT_FILENO));
        if (streams_in_use.exchange(true)) {
            return fail(ErrorCode::conflict, "this process already runs a StdioBroker");
        }
        return output_->start().map_error([](Error error) {
            streams_in_use = false;
            return error;
        });
    }

    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status) override {
        if (is_ready_) {
            return fail(ErrorCode::invalid_argument,
                        "a pipe is read once, so its subscriptions must start with the app");
        }
        if (settings.is_shared) {
            return fail(ErrorCode::invalid_argument,
                        "a pipe has one reader, so processes cannot share it: remove shared");
        }
        if (!is_test_) SF_TRY(check_standard_stream(STDIN_FILENO));
        return stage_->subscribe(settings, std::move(status));
    }

    Result<void> ready() override {
        if (std::exchange(is_ready_, true)) return {};
        scheduler_->add(stage_);
        scheduler_->add(completions_);
        if (!is_test_ && stage_->has_subscriptions()) scheduler_->add(input_);
        return {};
    }

    Result<Committed> publish(const Commit& records) override {
        Stage::Sent sent = SF_TRY(stage_->publish(records));
        SF_TRY(output_->wait_until_written(sent.mark));
        return std::move(sent.committed);
    }

    void submit(const Commit& record, Publisher::Completion done) override {
        const auto waiting_for = [&](const Stage::Sent& sent) -> Completions::Wait {
            auto wait = [output = output_, mark = sent.mark,
                         sequence = sent.committed.sequences.front()] {
                return output->wait_until_written(mark).map([&] { return Appended{sequence}; });
            };
            // If the output is full, wait here in order to slow the publisher down. The result can
            // be ignored, because `wait` runs again later and passes any failure to `done`.
            if (output_->is_full()) (void)wait();
            return wait;
        };
        completions_->add(stage_->publish(record).map(waiting_for), std::move(done));
    }

    Result<void> close() override {
        // Send the waiting retry copies first, because closing the input may block for all of
        // `StdioBrokerOptions::linger`. If the next stage in the pipeline got the same stop signal,
        // it reads only until its own `linger` is over, and would miss copies sent after that.
        while (stage_->step(clock_->now(), copies_at_once).work > 0) continue;
        input_->close();
        completions_->close();
        stage_->close();
        output_->close();
        if (!is_test_) streams_in_use = false;
        return intake_->result();
    }

    Result<void> receive(const Commit& records) override {
        const CommitView view = SF_TRY(records.view());
        for (const PendingRecord& pending : view.records) {
            Record record = pending.record;
            if (!pending.has_timestamp) record.timestamp = clock_->wall();
            record.sequence = ++received_[std::string{record.key}];
            append_pipe_line(arrived_.emplace_back(), record);
        }
        return {};
    }

    bool run_deferred_work() override {
        const std::vector<std::string> lines = std::exchange(arrived_, {});
        for (const std::string& line : lines) intake_->take({line, ++received_lines_});
        stage_->hand_over();
        return !lines.empty();
    }

    Result<void> read(std::string_view key,
                      const std::function<void(const Record&)>& visit) override {
        const std::string captured = output_->captured();
        PipeLineParser parser;
        EnvelopeOpener opener;
        for (std::string_view rest = captured; !rest.empty();) {
            const std::string_view text = rest.substr(0, rest.find('\n'));
            rest.remove_prefix(text.size() + 1);
            const std::optional<PipeLine> line = SF_TRY(parser.parse({text}));
            if (!line || line->key != key) continue;
            Record record{key,
                          line->sequence.value_or(0),
                          line->time.value_or(Timestamp{}),
                          {},
                          line->payload,
                          {},
                          {}};
            opener.open(record);
            visit(record);
        }
        return {};
    }

private:
    bool is_test_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Scheduler> scheduler_;
    bool is_ready_ = false;
    std::shared_ptr<PipeOutput> output_;
    std::shared_ptr<Stage> stage_;
    std::shared_ptr<Intake> intake_;
    std::shared_ptr<PipeInput> input_;
    std::shared_ptr<Completions> completions_;

    // The input that `TestApp` supplies in place of standard input. Only the test's thread uses it.
    std::vector<std::string> arrived_;
    std::map<std::string, Sequence> received_;
    std::uint64_t received_lines_ = 0;
};

}  // namespace
}  // namespace detail

Result<std::shared_ptr<detail::Connection>> StdioBroker::connect(
    const detail::AppEnvironment& environment) {
    detail::Disk& disk = *environment.engine.disk;
    const std::uint64_t high = SF_TRY(disk.random());
    const std::uint64_t low = SF_TRY(disk.random());
    auto connection = std::make_shared<detail::StdioConnection>(
        options_, environment, fmt::format("{:016x}{:016x}", high, low));
    SF_TRY(connection->open());
    return connection;
}

}  // namespace streamfile
