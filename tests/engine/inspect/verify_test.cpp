// Files in which every checksum holds, but whose catalog contradicts their frames. Only a fault of
// a writer makes such a file, so the tests forge its last checkpoint.

#include <streamfile/maintenance.hpp>

#include "engine/log/frame_reader.hpp"
#include "engine/write/writer.hpp"
#include "tests/support/catalog_fixture.hpp"

namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ForgedCatalog : public Engine {
protected:
    using Forgery = std::function<void(detail::Table&, std::vector<detail::Entry>&)>;

    /// Makes a file, ends it with an altered copy of its last table, and returns what `verify`
    /// finds.
    Lines damage_after(const Forgery& forge) {
        std::filesystem::remove(path);
        {
            Store store = open();
            Batch batch;
            batch.add("k", "record");
            batch.set("name", "value");
            must(store.commit(batch));
            must(set_retention(store, "unused", Retention{.max_bytes = 1 << 20}));
        }
        Store store = open();
        must(must(detail::Access::handle(store).writer())->exclusively([&](auto& appender) {
            return copy_last_table(appender, forge);
        }));
        must(store.close());
        return damage();
    }

private:
    static Result<void> copy_last_table(detail::Appender& appender, const Forgery& forge) {
        using namespace detail;
        const Log& log = appender.log();
        const Offset last = log.own_catalog().checkpoint().frame;
        FrameReader reader{log.file(), log.header().salt};
        EXPECT_TRUE(must(reader.read_header(last)));
        Table table = decode_table(reader.frame().table, newest_format, last).value();
        Frame& frame = appender.begin(FrameKind::table);
        frame.entries = reader.frame().entries;
        forge(table, frame.entries);
        Buffer encoded;
        encode_table_head(table.head, newest_format, encoded);
        for (const KeyRow& row : table.rows) encode_table_row(row, newest_format, encoded);
        frame.table = encoded.view();
        return appender.write({});
    }
};

INSTANTIATE_TEST_SUITE_P(On, ForgedCatalog, ::testing::Values(IoPath::plain));

TEST_P(ForgedCatalog, AFaithfulCopyIsNoDamage) {
    EXPECT_THAT(damage_after([](auto&, auto&) {}), IsEmpty());
}

TEST_P(ForgedCatalog, AWrongTotalIsFoundWhetherItIsTooHighOrTooLow) {
    using detail::RowSums;
    for (const auto total : {&RowSums::keys_in_use, &RowSums::records, &RowSums::stored_bytes,
                             &RowSums::keys_with_policy}) {
        for (const int error : {-1, 1}) {
            EXPECT_THAT(damage_after([&](auto& table, auto&) { table.head.sums.*total += error; }),
                        ElementsAre(HasSubstr("the totals of the catalog differ")));
        }
    }
}

TEST_P(ForgedCatalog, AValueThatNoCommitHasSetOrErasedIsFound) {
    for (const detail::Entry entry :
         {detail::Entry{"vname", "other"}, {"vname", std::nullopt}, {"vnever set", "value"}}) {
        EXPECT_THAT(damage_after([&](auto&, auto& entries) { entries.push_back(entry); }),
                    ElementsAre(HasSubstr("the stored state differs")));
    }
}

TEST_P(ForgedCatalog, ABlockThatTheIndexDescribesWronglyIsFound) {
    const auto shorten = [](auto& table, auto&) {
        for (detail::KeyRow& row : table.rows) {
            for (detail::BlockRef& block : row.unindexed) --block.size_bytes;
        }
    };
    EXPECT_THAT(damage_after(shorten),
                ElementsAre(R"(the index of key "k" differs from its data)"));
}

}  // namespace
}  // namespace streamfile::testing
