#include "runtime/persistence/range_set.hpp"

#include "tests/support/runtime_fixture.hpp"

#include <array>
#include <set>

namespace streamfile::testing::runtime {
namespace {

using detail::RangeSet;

TEST(RangeSet, AgreesWithASetOfNumbers) {
    std::mt19937_64 random = seeded_random();
    for (int round = 0; round < 100; ++round) {
        // With the larger units, ranges start, end and lie on the bounds of pages.
        const Sequence unit = std::array{1, 1, 64, 256, 700}.at(round % 5);
        const auto any = [&] { return std::max<Sequence>(1, random() % 30 * unit + random() % 3); };
        RangeSet ranges;
        std::set<Sequence> model;
        const Sequence top = 36 * unit;
        for (int step = 0; step < 12; ++step) {
            const Sequence first = any();
            const Sequence end = first + random() % 4 * (random() % 2 == 0 ? unit : 1);
            end == first + 1 ? ranges.add(first) : ranges.add(first, end);
            for (Sequence added = first; added < end; ++added) model.insert(added);
            if (const Sequence removed = any(); random() % 2 == 0) {
                ranges.remove(removed);
                model.erase(removed);
            }
            if (random() % 10 == 0) {
                const Sequence cut = any();
                ranges.remove_from(cut);
                model.erase(model.lower_bound(cut), model.end());
            }

            Sequence missing = top;
            std::uint64_t count = 0;
            auto member = model.rbegin();
            for (Sequence sequence = top - 1; sequence > 0; --sequence) {
                if (member != model.rend() && *member == sequence) {
                    ++member;
                } else {
                    missing = sequence, ++count;
                }
                if ((sequence + 2) % unit > 5) continue;
                ASSERT_EQ(ranges.next_missing(sequence), missing);
                ASSERT_EQ(ranges.count_missing(sequence, top), count);
            }
            ASSERT_EQ(ranges.base(), missing);
            ASSERT_EQ(ranges.end(), model.empty() ? 1 : *model.rbegin() + 1);
            detail::Buffer bytes;
            ranges.encode(bytes);
            detail::Parser parser{bytes.view()};
            ASSERT_EQ(RangeSet::decode(parser), ranges);
            ASSERT_EQ(RangeSet::from_pages(missing, {ranges.pages().begin(), ranges.pages().end()}),
                      ranges);
        }
    }
}

}  // namespace
}  // namespace streamfile::testing::runtime
