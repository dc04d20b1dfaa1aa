#include <streamfile/publisher.hpp>

#include "format/errors/try.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/broker/publish_span.hpp"

namespace streamfile {
namespace {

/// A record that is ready to be published.
struct Outgoing {
    std::shared_ptr<detail::Connection> connection;
    detail::Commit commit;
    /// Null unless the app has a tracer.
    std::shared_ptr<detail::Span> span = {};
};

Result<Outgoing> prepare(const detail::ConnectionHolder& holder, const NewRecord& record) {
    SF_TRY(holder.check_supported(record));
    Outgoing outgoing{SF_TRY(holder.get()),
                      detail::Commit{detail::Purpose::publish, holder.name_check}};
    if (holder.tracer) {
        outgoing.span =
            detail::add_traced(*holder.tracer, holder.system, record, nullptr, outgoing.commit);
    } else {
        outgoing.commit.add(record);
    }
    return outgoing;
}

}  // namespace

Result<Appended> Publisher::publish(const NewRecord& record) const {
    const Outgoing outgoing = SF_TRY(prepare(*holder_, record));
    const Result<Committed> committed = outgoing.connection->publish(outgoing.commit);
    if (outgoing.span) detail::end_publish(*outgoing.span, committed);
    return committed.map(detail::only_record);
}

void Publisher::submit(const NewRecord& record, Completion done) const {
    if (!done) done = [](const Result<Appended>& /*result*/) {};
    const Result<Outgoing> outgoing = prepare(*holder_, record);
    if (!outgoing) return done(tl::unexpected(outgoing.error()));
    if (outgoing->span) {
        done = [span = outgoing->span, then = std::move(done)](Result<Appended> result) {
            detail::end_publish(*span, result);
            then(std::move(result));
        };
    }
    outgoing->connection->submit(outgoing->commit, std::move(done));
}

}  // namespace streamfile
