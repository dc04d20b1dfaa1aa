#include <streamfile/publisher.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/connection.hpp"

namespace streamfile {

Result<Appended> Publisher::publish(const NewRecord& record) const {
    SF_TRY(holder_->check_supported(record));
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    const auto connection = SF_TRY(holder_->get());
    return connection->publish(commit).map(detail::only_record);
}

void Publisher::submit(const NewRecord& record, Completion done) const {
    if (!done) done = [](const Result<Appended>& /*result*/) {};
    const auto connection =
        holder_->check_supported(record).and_then([&] { return holder_->get(); });
    if (!connection) return done(tl::unexpected(connection.error()));
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    (*connection)->submit(commit, std::move(done));
}

}  // namespace streamfile
