#pragma once

#include "runtime/file_broker/file/shared_file.hpp"

namespace streamfile::detail {

/// The `rate_limit` of a shared subscription. By a commit, a member *books* some deliveries for a
/// short stretch of time, the first that the limit allows. So the members are served in turn.
class SharedRate final : public RateGate {
public:
    /// The references must outlive this object.
    SharedRate(SharedFile& file, const Status& status, RateLimit limit)
        : file_(file), status_(status), limit_(limit) {}

    Instant free_at(std::size_t count) override;
    void note(std::size_t count, Instant /*now*/) override { left_ -= count; }

private:
    /// Returns false if another member has booked meanwhile.
    Result<bool> try_to_book(std::size_t count);

    SharedFile& file_;
    const Status& status_;
    const RateLimit limit_;
    /// The present booking: its size, how much of it is left, and when it may be used.
    std::size_t booked_ = 0;
    std::size_t left_ = 0;
    Instant from_;
    Instant until_;
    bool has_failed_ = false;
};

}  // namespace streamfile::detail
