#include "engine/share/registration.hpp"

#include "format/errors/try.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

using FollowerSet = SharedPage::FollowerSet;
constexpr std::size_t set_words = std::tuple_size_v<FollowerSet>;
/// A copy of a `FollowerSet`.
using Followers = std::array<std::uint32_t, set_words>;

/// The rows in which a follower of the topic has its bit set.
std::array<FollowerSet*, 3> rows_of(Topic topic, SharedPage::Layout& layout) {
    const auto row = [&](unsigned shift) {
        return &layout
                    .filters[(static_cast<std::uint64_t>(topic) >> shift) % layout.filters.size()];
    };
    return {row(0), row(16), row(32)};
}

/// Call this after a write.
Followers armed_followers(SharedPage::Layout& layout) {
    ++layout.barrier;
    Followers armed{};
    std::ranges::copy(layout.armed, armed.begin());
    return armed;
}

/// Returns those of `armed` whom the frame concerns, and rarely some others.
Followers concerned(const Frame& frame, const Followers& armed, SharedPage::Layout& layout) {
    Followers found{};
    if (armed == found) return found;
    for_each_topic(frame, [&](Topic topic) {
        const auto [first, second, third] = rows_of(topic, layout);
        for (std::size_t word = 0; word < set_words; ++word) {
            if (armed[word] == 0) continue;
            found[word] |= armed[word] & (*first)[word] & (*second)[word] & (*third)[word];
        }
    });
    return found;
}

void wake(const SharedPage& page, const Followers& followers) {
    for (std::size_t word = 0; word < set_words; ++word) {
        if (followers[word] == 0) continue;
        SharedPage::Word& armed = page.layout().armed[word];
        armed &= ~followers[word];
        page.memory().wake(armed, followers[word]);
    }
}

}  // namespace

void announce(const SharedPage& page, const Frame& frame) {
    SharedPage::Layout& layout = page.layout();
    const Followers armed = armed_followers(layout);
    const bool follows_announced =
        layout.announced_end == frame.start.offset &&
        static_cast<std::uint32_t>(layout.announced.checksum) == frame.start.chain;
    wake(page, follows_announced ? concerned(frame, armed, layout) : armed);
    // These come last, so that the frame counts as unannounced if the process dies sooner.
    layout.announced_end.store(frame.end.offset, std::memory_order_release);
    layout.announced.store({frame.start.offset, frame.checksum});
}

void wake_all_followers(const SharedPage& page) {
    wake(page, armed_followers(page.layout()));
}

bool has_armed_followers(const SharedPage& page) {
    return std::ranges::any_of(page.layout().armed, [](std::uint32_t word) { return word != 0; });
}

Result<bool> ends_as_announced(const SharedPage& page, ByteSource& file) {
    const FrameId last = page.layout().announced.load();
    const Offset end = page.layout().announced_end;
    if (last.offset >= end || end > Offset{max_number}) return false;
    std::array<char, frame_prefix_bytes> bytes{};
    const auto prefix_at = [&](Offset offset) -> Result<std::string_view> {
        return std::string_view{bytes.data(), SF_TRY(file.read(offset, bytes, ReadFrom::anywhere))};
    };
    return starts_frame(SF_TRY(prefix_at(last.offset)), last.checksum) &&
           SF_TRY(prefix_at(end)).find_first_not_of('\0') == std::string_view::npos;
}

Result<std::unique_ptr<Registration>> Registration::make(std::shared_ptr<SharedPage> page) {
    for (std::size_t number = 0; number < set_words * SharedPage::word_bits; ++number) {
        if (SF_TRY(page->memory().try_claim(number))) {
            return std::make_unique<Registration>(std::move(page), number);
        }
    }
    return nullptr;
}

Registration::Registration(std::shared_ptr<SharedPage> page, std::size_t number)
    : page_(std::move(page)),
      word_(number / SharedPage::word_bits),
      bit_(1U << number % SharedPage::word_bits) {
    // The last follower with this number may have been killed.
    disarm();
    clear_topics();
}

void Registration::arm() const {
    armed() |= bit_;
    ++page_->layout().barrier;
}

void Registration::add(std::span<const Topic> topics) const {
    SharedPage::Layout& layout = page_->layout();
    for (const Topic topic : topics) {
        for (FollowerSet* row : rows_of(topic, layout)) (*row)[word_] |= bit_;
    }
    ++layout.barrier;
}

void Registration::clear_topics() const {
    for (FollowerSet& row : page_->layout().filters) {
        if ((row[word_] & bit_) != 0) row[word_] &= ~bit_;
    }
}

void Registration::disarm() const {
    Followers own{};
    own[word_] = bit_;
    wake(*page_, own);
}

Result<void> Registration::sleep(Instant deadline) const {
    const std::uint32_t followers = armed();
    if ((followers & bit_) == 0) return {};
    return page_->memory().sleep(armed(), followers, bit_, deadline);
}

}  // namespace streamfile::detail
