#include "bench/works/delivery.hpp"
#include "bench/works/works.hpp"
#include "format/errors/try.hpp"

#include <streamfile/simdjson.hpp>

#include <random>

namespace streamfile::bench {
namespace {

constexpr std::size_t document_bytes = 512;
constexpr std::size_t document_count = 16384;

/// One decoded JSON document. It holds all the document's values without allocating.
struct Order {
    struct Item {
        std::string_view sku;
        std::uint64_t quantity = 0;
        double price = 0;
    };

    std::uint64_t id = 0;
    std::string_view customer;
    std::string_view placed;
    std::string_view address;
    bool is_paid = false;
    std::array<Item, 4> items;
    std::string_view note;

    [[nodiscard]] std::uint64_t sum() const {
        std::uint64_t sum = id + customer.size() + placed.size() + address.size() + note.size();
        for (const Item& item : items) {
            sum += item.sku.size() + item.quantity + static_cast<std::uint64_t>(item.price);
        }
        return sum + (is_paid ? 1 : 0);
    }
};

void from_simdjson(simdjson::ondemand::object object, Order& order) {
    order.id = object["id"];
    order.customer = object["customer"];
    order.placed = object["placed"];
    order.address = object["address"];
    order.is_paid = object["paid"];
    std::size_t count = 0;
    for (simdjson::ondemand::object item : object["items"]) {
        order.items.at(count++) = {item["sku"], item["quantity"], item["price"]};
    }
    order.note = object["note"];
}

/// Returns all documents back to back, followed by the padding that simdjson needs.
std::string make_documents() {
    std::mt19937_64 random;
    std::string all;
    for (std::size_t index = 0; index < document_count; ++index) {
        const auto below = [&](std::uint64_t bound) { return random() % bound; };
        all += fmt::format(R"({{"id":{},"customer":"c{:x}@example.com",)"
                           R"("placed":"2026-01-02T03:{:02}:{:02}Z",)"
                           R"("address":"{} Harbour Road, Flat {}","paid":{},"items":[)",
                           below(1'000'000'000), random(), below(60), below(60), below(1000),
                           below(100), below(2) == 0);
        for (std::size_t item = 0; item < Order{}.items.size(); ++item) {
            all += fmt::format(R"({{"sku":"SKU-{:08}","quantity":{},"price":{}.{:02}}},)",
                               below(100'000'000), 1 + below(20), below(500), below(100));
        }
        all.back() = ']';
        all += R"(,"note":")";
        all.resize((index + 1) * document_bytes - 2, 'n');
        all += R"("})";
    }
    return all.append(simdjson::SIMDJSON_PADDING, ' ');
}

class JsonDelivery {
public:
    explicit JsonDelivery(Arena& arena)
        : arena_(arena),
          keys_(document_bytes, std::min(arena.settings().keys, max_delivered_keys)),
          records_(keys_.records_in(arena.settings().size_bytes / 4)) {}

    Result<Sample> decode_from_memory() try {
        const Clock::time_point start = Clock::now();
        simdjson::ondemand::parser parser;
        std::uint64_t sum = 0;
        for (std::uint64_t record = 0; record < records_; ++record) {
            simdjson::ondemand::document parsed =
                parser.iterate(document(record).data(), document_bytes,
                               document_bytes + simdjson::SIMDJSON_PADDING);
            Order order;
            from_simdjson(parsed.get_object().value(), order);
            sum += order.sum();
        }
        return conclude(sum, Clock::now() - start);
    } catch (const simdjson::simdjson_error& error) {
        return detail::fail(ErrorCode::invalid_argument, "simdjson: {}", error.what());
    }

    Result<Sample> deliver() {
        SF_TRY(write_file());
        SF_TRY(arena_.scratch().make_warm());
        std::uint64_t sum = 0;
        const auto handler = [&](const Order& order) {
            sum += order.sum();
            return ack();
        };
        const Seconds took =
            SF_TRY(deliver_all(arena_, keys_, records_, [&](Broker& file, std::string_view key) {
                file.subscribe<Order>(key, handler, Simdjson<Order>{});
            }));
        return conclude(sum, took);
    }

private:
    [[nodiscard]] std::string_view document(std::uint64_t record) const {
        return {&documents_[record % document_count * document_bytes], document_bytes};
    }

    Result<void> write_file() const {
        Store store = SF_TRY(Store::open(arena_.file(), arena_.settings().store));
        Batch batch;
        Feed feed{keys_, {.records = records_, .per_commit = records_per_commit}};
        SF_TRY(feed.run([&](Span records, std::size_t) -> Result<void> {
            batch.clear();
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                batch.add(keys_.key(record), document(record));
            }
            SF_TRY(store.submit(batch));
            return {};
        }));
        return store.close();
    }

    /// Returns the rate in records a second. `sum` is a checksum of the decoded values, and the
    /// call fails if it differs from that of the previous measurement.
    Result<Sample> conclude(std::uint64_t sum, Seconds took) {
        SF_TRY(check_read_back(streamfile_method(arena_.settings().store),
                               std::exchange(sum_, sum).value_or(sum) == sum));
        return per_second(static_cast<double>(records_), took);
    }

    Arena& arena_;
    Workload keys_;
    std::uint64_t records_;
    std::string documents_ = make_documents();
    std::optional<std::uint64_t> sum_;
};

}  // namespace

Result<void> measure_json_delivery(Arena& arena) {
    JsonDelivery json{arena};
    return arena.run_turns(
        work::deliver_json,
        {{streamfile_method(arena.settings().store), [&] { return json.deliver(); }},
         {{"raw", "decode loop"}, [&] { return json.decode_from_memory(); }}});
}

}  // namespace streamfile::bench
