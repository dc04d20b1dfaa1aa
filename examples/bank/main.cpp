// Moves money between accounts whose balances are values in the file. Several of these processes
// may run at once, each on a key of its own, and may be killed at any moment. Every transfer is
// still made exactly once, and no account is overdrawn.
//
//     bank bank.ss east &
//     printf 100 | ssctl state bank.ss --set balance/ann
//     echo '{"id":1,"from":"ann","to":"bob","amount":30}' | ssctl append bank.ss --key east
//     ssdump state bank.ss

#include <streamfile/app.hpp>
#include <streamfile/json.hpp>

#include <cstdint>
#include <iostream>
#include <string>

namespace sf = streamfile;

namespace {

struct Transfer {
    std::uint64_t id = 0;
    std::string from;
    std::string to;
    std::int64_t amount = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transfer, id, from, to, amount)

struct Receipt {
    Transfer transfer;
    bool is_paid = false;
    /// What the payer has left.
    std::int64_t balance = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Receipt, transfer, is_paid, balance)

std::int64_t balance_of(const std::string& account, sf::Context& context) {
    return std::stoll(context.get("balance/" + account).value().value_or("0"));
}

void add_to(const std::string& account, std::int64_t amount, sf::Context& context) {
    context.set("balance/" + account, std::to_string(balance_of(account, context) + amount));
}

/// The balances, the receipt and the ack are one commit. If another worker changes one of the
/// balances first, none of that happens, and this handler is called again.
sf::Outcome pay(const Transfer& transfer, sf::Context& context) {
    const bool is_paid =
        transfer.amount > 0 && balance_of(transfer.from, context) >= transfer.amount;
    if (is_paid) {
        add_to(transfer.from, -transfer.amount, context);
        add_to(transfer.to, transfer.amount, context);
    }
    context.publish("receipts", Receipt{transfer, is_paid, balance_of(transfer.from, context)});
    return sf::ack();
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3 || argv[1][0] == '-') {
        std::cerr << "usage: bank FILE KEY\n";
        return 2;
    }
    sf::App app{"bank"};
    auto& file = app.broker(sf::FileBroker{argv[1]});
    file.subscribe<Transfer>(argv[2], pay).workers(4);
    return app.run_main();
}
