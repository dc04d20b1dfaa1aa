#include <streamfile/file_broker.hpp>

#include "format/bytes/checksum.hpp"
#include "format/errors/try.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/broker/completions.hpp"
#include "runtime/file_broker/committer.hpp"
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
          committer_(std::make_shared<Committer>(file_, environment)),
          completions_(std::make_shared<Completions>(environment.control)) {}

    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status) override {
        return committer_->add(settings, std::move(status));
    }

    std::vector<std::shared_ptr<Task>> tasks() override { return {committer_, completions_}; }

    Result<Committed> publish(const Commit& records) override {
        return file_->handle().commit(records, file_->handle().options().durability);
    }

    void submit(const Commit& record, Publisher::Completion done) override {
        Handle& handle = file_->handle();
        completions_->add(handle.submit(record, handle.options().durability).map(waiting_for),
                          std::move(done));
    }

    Result<void> health() override { return file_->handle().health(); }

    Result<void> close() override {
        completions_->close();
        Result<void> closed = committer_->close();
        Store& store = file_->store();
        const bool marks_now = marks_end_ && !file_->handle().options().read_only;
        if (closed && marks_now && file_->control().result()) closed = store.mark_end_of_stream();
        const Result<void> flushed = owns_store_ ? store.close() : store.flush();
        file_->monitor().close();
        return closed ? flushed : closed;
    }

    bool run_deferred_work() override {
        return committer_->run_due_work(file_->clock().now(), 0, true).work > 0;
    }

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
    std::shared_ptr<SharedFile> file_;
    bool owns_store_;
    bool marks_end_;
    std::shared_ptr<Committer> committer_;
    std::shared_ptr<Completions> completions_;
};

}  // namespace
}  // namespace detail

FileBroker::FileBroker(std::filesystem::path path, const FileBrokerOptions& options)
    : path_(std::move(path)), options_(options) {
    detail::RuntimeAccess::holder(*this)->checks_conditions = true;
}

FileBroker::FileBroker(Store store, const FileBrokerOptions& options)
    : path_(detail::Access::handle(store).path()), store_(std::move(store)), options_(options) {
    detail::RuntimeAccess::holder(*this)->checks_conditions = true;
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
