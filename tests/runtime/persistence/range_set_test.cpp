#include "runtime/persistence/range_set.hpp"

#include "tests/support/runtime_fixture.hpp"

#include <set>

namespace streamfile::testing::runtime {
namespace {

using detail::RangeSet;

TEST(RangeSet, AgreesWithASetOfNumbers) {
    std::mt19937_64 random = seeded_random();
    for (int round = 0; round < 100; ++round) {
        RangeSet ranges;
        std::set<Sequence> model;
        for (int step = 0; step < 30; ++step) {
            const Sequence first = 1 + random() % 50;
            const Sequence end = first + random() % 4;
            end == first + 1 ? ranges.add(first) : ranges.add(first, end);
            for (Sequence added = first; added < end; ++added) model.insert(added);
            if (random() % 10 == 0) {
                const Sequence cut = 1 + random() % 50;
                ranges.remove_from(cut);
                model.erase(model.lower_bound(cut), model.end());
            }

            Sequence missing = 60;
            std::uint64_t count = 0;
            for (Sequence sequence = 59; sequence > 0; --sequence) {
                if (!model.contains(sequence)) missing = sequence, ++count;
                ASSERT_EQ(ranges.next_missing(sequence), missing);
                ASSERT_EQ(ranges.count_missing(sequence, 60), count);
            }
            ASSERT_EQ(ranges.base(), missing);
            detail::Buffer bytes;
            ranges.encode(bytes);
            detail::Parser parser{bytes.view()};
            ASSERT_EQ(RangeSet::decode(parser), ranges);
        }
    }
}

}  // namespace
}  // namespace streamfile::testing::runtime
