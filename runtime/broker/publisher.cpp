#include <streamfile/publisher.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/connection.hpp"

namespace streamfile {

Result<Appended> Publisher::publish(const NewRecord& record) const {
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    const auto connection = SF_TRY(holder_->get());
    return Appended{SF_TRY(connection->publish(commit)).sequences.front()};
}

void Publisher::submit(const NewRecord& record, Completion done) const {
    if (!done) done = [](const Result<Appended>& /*result*/) {};
    const auto connection = holder_->get();
    if (!connection) return done(tl::unexpected(connection.error()));
    detail::Commit commit{detail::Purpose::publish, holder_->name_check};
    commit.add(record);
    (*connection)->submit(commit, std::move(done));
}

}  // namespace streamfile
