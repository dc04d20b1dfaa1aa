#include "engine/catalog/key_table.hpp"

#include <gtest/gtest.h>
#include <string>

namespace streamfile::detail {
namespace {

struct NamedItem {
    std::string name;

    friend std::string_view name_of(const NamedItem& item) { return item.name; }
};

TEST(KeyTable, FindsEachItemWhereItWasPutThroughGrowthAndClearing) {
    KeyTable<NamedItem> table;
    for (const int count : {0, 5000, 3, 100}) {
        std::vector<const NamedItem*> added;
        for (int key = 0; key < count; ++key) added.push_back(&table.add({std::to_string(key)}));
        for (int key = 0; key < 6000; ++key) {
            ASSERT_EQ(table.find(std::to_string(key)), key < count ? added[key] : nullptr) << key;
        }
        EXPECT_TRUE(std::ranges::equal(table, added, {}, [](auto& item) { return &item; }));
        table.clear();
    }
}

}  // namespace
}  // namespace streamfile::detail
