#include <streamfile/file_broker.hpp>

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/broker/completions.hpp"
#include "runtime/file_broker/ledger/takeover.hpp"
#include "runtime/file_broker/ownership/committer.hpp"
#include "runtime/file_broker/ownership/supervisor.hpp"
#include "runtime/file_broker/sources/replay_source.hpp"
#include "runtime/file_broker/sources/shared_source.hpp"
#include "runtime/file_broker/sources/sole_source.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile {
namespace detail {
namespace {

Completions::Wait waiting_for(Ticket ticket) {
    return [ticket = std::move(ticket)]() -> Result<Appended> {
        return ticket.wait().map(only_record);
    };
}

class FileConnection final : public Connection {
public:
    FileConnection(Store store, bool owns_store, const FileBrokerOptions& options,
                   const AppEnvironment& environment)
        : file_(std::make_shared<SharedFile>(std::move(store), options, environment)),
          owns_store_(owns_store),
          marks_end_(options.mark_end_of_stream),
          committer_(std::make_shared<Committer>(file_, environment.has_pool)),
          supervisor_(std::make_shared<Supervisor>(file_, environment)),
          feed_(std::make_shared<ChangeFeed>(
              file_, environment.scheduler,
              [supervisor = supervisor_] { supervisor->monitor().note_change(); })),
          completions_(std::make_shared<Completions>(environment.control)) {
        environment.scheduler->add(feed_);
        environment.scheduler->add(committer_);
        environment.scheduler->add(supervisor_);
        environment.scheduler->add(completions_);
    }

    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status) override {
        // When a subscription ends or fails, the supervisor may be able to end the others.
        status->also_notify(file_->supervisor());
        if (!settings.replay) return subscribe_durably(settings, status);
        auto replay = std::make_shared<ReplaySource>(file_, settings, status);
        SF_TRY(replay->start());
        supervisor_->add_replay(std::move(status));
        return replay;
    }

    Result<Committed> publish(const Commit& records) override {
        return file_->handle().commit(records, file_->handle().options().durability);
    }

    void submit(const Commit& record, Publisher::Completion done) override {
        Handle& handle = file_->handle();
        completions_->add(handle.submit(record, handle.options().durability).map(waiting_for),
                          std::move(done));
    }

    Result<void> health() override { return file_->handle().health(); }

    void finish_publishing() override { completions_->close(); }

    Result<void> close() override {
        Result<void> closed;
        Store& store = file_->store();
        const bool marks_now = marks_end_ && !file_->handle().options().read_only;
        if (marks_now && file_->control().result()) closed = store.mark_end_of_stream();
        const Result<void> flushed = owns_store_ ? store.close() : store.flush();
        supervisor_->monitor().close();
        return closed ? flushed : closed;
    }

    bool run_deferred_work() override { return committer_->commit_requested() > 0; }

    [[nodiscard]] const Store* store() const override { return &file_->store(); }

    Result<void> read(std::string_view key,
                      const std::function<void(const Record&)>& visit) override {
        Reader reader = SF_TRY(file_->store().read(key));
        while (const std::optional<Record> record = SF_TRY(reader.next())) {
            const auto lineage = lineage_of(*record);
            if (!lineage || lineage->kind != Lineage::Kind::addressed_copy) visit(*record);
        }
        return {};
    }

private:
    Result<std::shared_ptr<Source>> subscribe_durably(const Settings& settings,
                                                      const std::shared_ptr<Status>& status) {
        Handle& handle = file_->handle();
        if (handle.options().read_only) {
            return fail(ErrorCode::read_only, "{} is open read-only, which only a replay() can use",
                        handle.path().string());
        }
        SF_TRY(handle.refresh());
        SF_TRY(check_stored_subscription(handle, status->name(), settings));
        const auto owner = std::make_shared<Ownership>(
            Ownership::Parts{file_, committer_, SF_TRY(supervisor_->locks()), settings, status});
        // A standby learns from the subscription's entry that the owner has nothing left to do.
        const DurableSource::Parts parts{
            file_, owner, feed_,
            SF_TRY(feed_->follow(SF_TRY(filter_of(settings)),
                                 subscription_entry_name(status->name()), status->wakeup(),
                                 settings.is_shared))};
        std::shared_ptr<Source> source;
        if (settings.is_shared) {
            source = std::make_shared<SharedSource>(parts);
        } else {
            source = std::make_shared<SoleSource>(parts);
        }
        const Result<void> started =
            owner->start().and_then([&] { return supervisor_->add(owner); });
        if (started) return source;
        // The subscription has no ledger, so closing it writes nothing.
        SF_TRY(source->close());
        return tl::unexpected(started.error());
    }

    std::shared_ptr<SharedFile> file_;
    bool owns_store_;
    bool marks_end_;
    std::shared_ptr<Committer> committer_;
    std::shared_ptr<Supervisor> supervisor_;
    std::shared_ptr<ChangeFeed> feed_;
    std::shared_ptr<Completions> completions_;
};

}  // namespace
}  // namespace detail

FileBroker::FileBroker(std::filesystem::path path, const FileBrokerOptions& options)
    : path_(std::move(path)), options_(options) {
    detail::RuntimeAccess::holder(*this)->is_file = true;
}

FileBroker::FileBroker(Store store, const FileBrokerOptions& options)
    : path_(detail::Access::handle(store).path()), store_(std::move(store)), options_(options) {
    detail::RuntimeAccess::holder(*this)->is_file = true;
    options_.store = detail::Access::handle(*store_).options();
}

Result<std::shared_ptr<detail::Connection>> FileBroker::connect(
    const detail::AppEnvironment& environment) {
    if (store_ && !environment.sandbox) {
        return std::make_shared<detail::FileConnection>(*store_, false, options_, environment);
    }
    std::filesystem::path path = path_;
    StoreOptions options = options_.store;
    if (environment.sandbox) {
        // Under `TestApp`, a file in the sandbox stands in for the real one. Its name is a hash of
        // the real path, so that brokers with the same path share it. It is always writable,
        // because the test has to fill it.
        path = *environment.sandbox /
               fmt::format("{:016x}.ss", detail::checksum(path_.lexically_normal().native()));
        options.read_only = options.must_exist = false;
    }
    Store store = SF_TRY(detail::Handle::open(path, options, environment.engine));
    return std::make_shared<detail::FileConnection>(std::move(store), true, options_, environment);
}

}  // namespace streamfile
