#include <streamfile/inspect.hpp>

#include "tests/support/process.hpp"
#include "tests/support/runtime_fixture.hpp"

#include <array>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

namespace streamfile::testing::runtime {
namespace {

using TheBankExample = FileTest;

TEST_F(TheBankExample, HasExactBalancesAfter200Kills) {
    constexpr std::array keys{"east", "west"};
    constexpr int account_count = 6;
    auto random = seeded_random();
    Store store = must(Store::open(path));
    std::map<std::string, std::int64_t> balances;
    for (int account = 0; account < account_count; ++account) {
        balances[std::to_string(account)] = 1000;
        must(store.set("balance/" + std::to_string(account), "1000"));
    }
    std::uint64_t sent = 0;
    const auto send = [&] {
        Batch batch;
        for (int count = 0; count < 200; ++count) {
            const nlohmann::json transfer{{"id", ++sent},
                                          {"from", std::to_string(random() % account_count)},
                                          {"to", std::to_string(random() % account_count)},
                                          {"amount", 1 + random() % 700}};
            batch.add(keys.at(sent % 2), transfer.dump());
        }
        must(store.commit(batch));
    };

    // The receipts are in the order of their commits, so each must follow from those before it.
    Reader receipts = must(store.read("receipts", Position::beginning(), {Durability::written}));
    std::set<std::uint64_t> answered;
    std::uint64_t unpaid = 0;
    const auto check_receipt = [&](const Record& record) {
        const auto receipt = nlohmann::json::parse(record.payload);
        const nlohmann::json& transfer = receipt.at("transfer");
        EXPECT_TRUE(answered.insert(transfer.at("id").get<std::uint64_t>()).second) << receipt;
        std::int64_t& from = balances.at(transfer.at("from"));
        const std::int64_t amount = transfer.at("amount");
        EXPECT_EQ(receipt.at("is_paid"), from >= amount) << receipt;
        if (from >= amount) {
            from -= amount;
            balances.at(transfer.at("to")) += amount;
        } else {
            ++unpaid;
        }
        EXPECT_EQ(receipt.at("balance"), from) << receipt;
        return transfer.at("id").get<std::uint64_t>() % 2;
    };

    std::array<std::optional<Child>, 2> banks;
    const auto start = [&](std::size_t index) {
        banks.at(index).emplace(Command{built("examples/bank/bank"), path, keys.at(index)});
    };
    start(0);
    start(1);
    for (int kills = 0; kills < 200 && !HasFailure(); ++kills) {
        // Each process is killed soon after it was seen at work.
        const std::size_t victim = random() % 2;
        while (const auto record = must(receipts.next())) check_receipt(*record);
        send();
        while (check_receipt(must(receipts.next(1min)).value()) != victim) {
        }
        std::this_thread::sleep_for(std::chrono::microseconds{random() % 2000});
        banks.at(victim)->signal(SIGKILL);
        EXPECT_EQ(banks.at(victim)->wait().status, 128 + SIGKILL);
        start(victim);
    }
    must(store.mark_end_of_stream());
    for (std::optional<Child>& bank : banks) {
        const Finished finished = bank->wait();
        EXPECT_EQ(finished.status, 0) << finished.err;
    }

    while (const auto record = must(receipts.next())) check_receipt(*record);
    EXPECT_EQ(answered.size(), sent);
    EXPECT_GT(unpaid, 0U);
    for (const auto& [account, balance] : balances) {
        EXPECT_EQ(must(store.get("balance/" + account)), std::to_string(balance));
    }
    EXPECT_THAT(must(verify(store)).damage, IsEmpty());
}

}  // namespace
}  // namespace streamfile::testing::runtime
