#pragma once

#include "engine/io/disk.hpp"
#include "engine/share/shared_page.hpp"
#include "engine/share/topics.hpp"

#include <memory>
#include <span>

// How a writer wakes only the followers whom its frames concern.
//
// A follower arms its registration and then reads the file. A writer writes a frame and then
// announces it, which disarms and wakes the followers of its topics. So a follower that is still
// armed has missed nothing up to the last frame that was announced. A writer that finds frames
// which nobody has announced wakes everyone.
namespace streamfile::detail {

/// Announces a frame that has just been written. The caller must hold the write lock.
void announce(const SharedPage& page, const Frame& frame);
void wake_all_followers(const SharedPage& page);
[[nodiscard]] bool has_armed_followers(const SharedPage& page);

/// Whether the last frame that was announced is in the file, with nothing after it.
Result<bool> ends_as_announced(const SharedPage& page, ByteSource& file);

/// One follower's part of a `SharedPage`. Thread-safe.
class Registration {
public:
    /// Returns null if the page has no room for another follower. `page` must not have been used
    /// for another registration. The result has no topics, and is not armed.
    static Result<std::unique_ptr<Registration>> make(std::shared_ptr<SharedPage> page);

    Registration(std::shared_ptr<SharedPage> page, std::size_t number);
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration() { disarm(); }

    [[nodiscard]] const SharedPage& page() const { return *page_; }

    /// After any of these three, read the file before relying on `is_armed`.
    void arm() const;
    void add(std::span<const Topic> topics) const;
    void clear_topics() const;

    [[nodiscard]] bool is_armed() const { return (armed() & bit_) != 0; }
    /// Ends `sleep`, as a writer would.
    void disarm() const;
    /// Sleeps while the registration is armed, until the deadline at most. It may return early.
    Result<void> sleep(Instant deadline) const;

private:
    [[nodiscard]] SharedPage::Word& armed() const { return page_->layout().armed[word_]; }

    std::shared_ptr<SharedPage> page_;
    /// Where this follower is in a `SharedPage::FollowerSet`.
    std::size_t word_;
    std::uint32_t bit_;
};

}  // namespace streamfile::detail
