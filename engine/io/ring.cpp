#include "engine/io/ring.hpp"

#include "engine/io/descriptor.hpp"
#include "engine/io/fork_exclusion.hpp"
#include "format/errors/assert.hpp"

#include <liburing.h>
#include <thread>
#include <vector>

namespace streamfile::detail {
namespace {

class Ring final : public IoQueue {
public:
    Ring(int buffered, int direct) : buffered_(buffered), direct_(direct) {
        refused_.reserve(depth);
        excluded_.reserve(depth);
        is_set_up_ = io_uring_queue_init(depth, &ring_, 0) == 0;
    }
    Ring(const Ring&) = delete;
    Ring& operator=(const Ring&) = delete;
    ~Ring() override {
        if (!is_set_up_) return;
        // A forked child does not wait for the requests. It shares the ring's memory, and would
        // take completions that belong to its parent.
        while (outstanding_ > 0 && process_.is_current()) reap();
        io_uring_queue_exit(&ring_);
    }

    [[nodiscard]] bool is_set_up() const { return is_set_up_; }

    void start_read(Offset offset, std::span<char> into, ReadFrom from,
                    std::uint64_t tag) override {
        if (from == ReadFrom::device) excluded_.emplace_back(tag, into);
        submit(tag, [&](io_uring_sqe* request) {
            io_uring_prep_read(request, from == ReadFrom::device ? direct_ : buffered_, into.data(),
                               static_cast<unsigned>(into.size()), to_bytes(offset));
        });
    }

    void start_write(Offset offset, std::string_view bytes, std::uint64_t tag) override {
        excluded_.emplace_back(tag, bytes);
        submit(tag, [&](io_uring_sqe* request) {
            io_uring_prep_write(request, direct_, bytes.data(), static_cast<unsigned>(bytes.size()),
                                to_bytes(offset));
        });
    }

    Completion wait() override {
        const Completion completion = refused_.empty() ? reap() : take_refused();
        std::erase_if(excluded_, [&](const auto& one) { return one.first == completion.tag; });
        return completion;
    }

private:
    template <class Prepare>
    void submit(std::uint64_t tag, const Prepare& prepare) {
        SF_ASSERT(outstanding_ + refused_.size() < depth);
        // A request that the kernel did not take stays in the ring, and a later submit would start
        // it after its buffer is gone. So after one refusal nothing more is submitted, and each
        // request completes with 0 bytes done.
        io_uring_sqe* request = is_broken_ ? nullptr : io_uring_get_sqe(&ring_);
        if (request != nullptr) {
            prepare(request);
            io_uring_sqe_set_data64(request, tag);
        }
        is_broken_ = request == nullptr || io_uring_submit(&ring_) != 1;
        if (is_broken_) {
            refused_.push_back(tag);
        } else {
            ++outstanding_;
        }
    }

    Completion take_refused() {
        const Completion completion{refused_.back(), 0};
        refused_.pop_back();
        return completion;
    }

    Completion reap() {
        SF_ASSERT(outstanding_ > 0);
        // If the wait fails it is repeated. Returning early would let the caller free a buffer that
        // the kernel is still using.
        io_uring_cqe* event = nullptr;
        while (io_uring_wait_cqe(&ring_, &event) != 0) std::this_thread::yield();
        const Completion completion{event->user_data,
                                    static_cast<std::size_t>(std::max(event->res, 0))};
        io_uring_cqe_seen(&ring_, event);
        --outstanding_;
        return completion;
    }

    io_uring ring_{};
    int buffered_;
    int direct_;
    bool is_set_up_ = false;
    /// Set once the kernel has refused a request.
    bool is_broken_ = false;
    std::size_t outstanding_ = 0;
    /// The tags of the requests that were not submitted because of `is_broken_`. `wait` has yet to
    /// return each of them, with 0 bytes done.
    std::vector<std::uint64_t> refused_;
    /// The buffers of the outstanding direct requests, by tag.
    std::vector<std::pair<std::uint64_t, ForkExclusion>> excluded_;
    ProcessStamp process_;
};

}  // namespace

std::unique_ptr<IoQueue> make_ring(int buffered, int direct) {
    auto ring = std::make_unique<Ring>(buffered, direct);
    return ring->is_set_up() ? std::move(ring) : nullptr;
}

}  // namespace streamfile::detail
