#include "tests/bindings/c/c_fixture.hpp"

#include <streamfile/maintenance.hpp>

#include "tests/support/process.hpp"

#include <thread>

namespace streamfile::testing::runtime {
namespace {

class CStore : public CTest {
protected:
    /// Reads to the end of the file, and returns the payloads.
    Lines read(const char* pattern, std::uint32_t start_at = 0, std::int64_t start_value = 0) {
        const sf_read_options options{sizeof options, SF_READ_DURABLE, start_at, start_value};
        sf_reader* reader = nullptr;
        ok(sf_read(store, pattern, &options, &reader));
        Lines payloads;
        for (const sf_record* record = nullptr; sf_reader_next(reader, 0, &record) == SF_OK;)
            payloads.push_back(text_of(record->payload));
        sf_reader_free(reader);
        return payloads;
    }
};

TEST_F(CStore, ARecordComesBackWithAllItsParts) {
    const std::array<sf_header, 2> headers{
        {{sf_text("Trace"), sf_text("a1")}, {sf_text("empty"), {nullptr, 0}}}};
    sf_new_record record = new_record("orders", "");
    record.payload = {"a\0b", 3};
    record.headers = headers.data();
    record.header_count = headers.size();
    record.partition_key = sf_text("p");
    record.timestamp_ns = 1234;
    record.deliver_at_ns = 5678;
    sf_appended appended{};
    ok(sf_append(store, &record, &appended));
    EXPECT_EQ(appended.sequence, 1);

    sf_reader* reader = nullptr;
    const sf_record* read = nullptr;
    ok(sf_read(store, "orders", nullptr, &reader));
    ok(sf_reader_next(reader, 0, &read));
    EXPECT_THAT((Lines{text_of(read->key), text_of(read->payload), text_of(read->partition_key)}),
                ElementsAre("orders", std::string("a\0b", 3), "p"));
    EXPECT_EQ(read->timestamp_ns, 1234);
    sf_bytes trace{};
    ok(sf_find_header(read, "trace", &trace));
    EXPECT_EQ(text_of(trace), "a1");
    EXPECT_EQ(sf_find_header(read, "other", &trace), SF_NONE);
    sf_header header{};
    ok(sf_get_header(read, 1, &header));
    EXPECT_EQ(text_of(header.name), "empty");
    EXPECT_EQ(sf_get_header(read, 2, &header), SF_END);
    sf_reader_free(reader);

    Reader in_cpp = must(must(Store::open(path)).read("orders"));
    EXPECT_EQ(deliver_at(must(in_cpp.next()).value()), Timestamp{5678ns});
}

TEST_F(CStore, AReaderStartsAtAnyPosition) {
    for (const char* payload : {"1", "2", "3"}) {
        sf_new_record record = new_record("k.a", payload);
        record.timestamp_ns = std::int64_t{100} * std::stoi(payload);
        ok(sf_append(store, &record, nullptr));
    }
    EXPECT_THAT(read("k.*"), ElementsAre("1", "2", "3"));
    EXPECT_THAT(read("k.a", SF_START_END), IsEmpty());
    EXPECT_THAT(read("k.a", SF_START_SEQUENCE, 2), ElementsAre("2", "3"));
    EXPECT_THAT(read("k.a", SF_START_TIME, 101), ElementsAre("2", "3"));
    EXPECT_THAT(read("k.a", SF_START_LAST, 1), ElementsAre("3"));
}

TEST_F(CStore, AFollowerWaitsHearsOfLossesAndEnds) {
    append("k", {"1", "2"});
    Store other = must(Store::open(path));
    must(purge(other, "k"));
    const sf_read_options options{sizeof options, 0, SF_START_SEQUENCE, 1};
    sf_reader* reader = nullptr;
    const sf_record* record = nullptr;
    ok(sf_read(store, "k", &options, &reader));
    EXPECT_EQ(sf_reader_next(reader, 0, &record), SF_FREED);
    EXPECT_EQ(sf_reader_next(reader, 1, &record), SF_NONE);

    const std::jthread writer{[&] {
        append("k", {"3"});
        ok(sf_mark_end_of_stream(store));
    }};
    ok(sf_reader_next(reader, SF_FOREVER, &record));
    EXPECT_EQ(record->sequence, 3);
    EXPECT_EQ(sf_reader_next(reader, SF_FOREVER, &record), SF_END);
    EXPECT_EQ(record, nullptr);
    sf_reader_free(reader);
}

TEST_F(CStore, ABatchLandsWholeOrNotAtAll) {
    ok(sf_set(store, "balance", sf_text("100"), 0));
    ok(sf_set(store, "old", sf_text("x"), 0));
    sf_batch* batch = nullptr;
    ok(sf_batch_new(&batch));
    sf_new_record record = new_record("k", "1");
    record.idempotency_key = sf_text("once");
    ok(sf_batch_add(batch, &record));
    ok(sf_batch_add(batch, &record));
    ok(sf_batch_require(batch, "balance", sf_text("100")));
    ok(sf_batch_require_absent(batch, "hold"));
    ok(sf_batch_set(batch, "balance", sf_text("90"), 0));
    ok(sf_batch_erase(batch, "old"));
    std::array<sf_appended, 2> appended{};
    EXPECT_EQ(sf_commit(store, batch, appended.data(), 1), SF_INVALID_ARGUMENT);
    EXPECT_EQ(value("balance"), "100");
    ok(sf_commit(store, batch, appended.data(), 2));
    EXPECT_TRUE(!appended[0].duplicate && appended[1].duplicate && appended[1].sequence == 1);

    ok(sf_batch_clear(batch));
    record = new_record("k", "2");
    record.flags = SF_RECORD_EXPECTS_LAST;
    ok(sf_batch_set(batch, "balance", sf_text("0"), 0));
    ok(sf_batch_add(batch, &record));
    EXPECT_EQ(sf_commit(store, batch, nullptr, 0), SF_CONFLICT);
    sf_batch_free(batch);
    EXPECT_THAT((Lines{value("balance"), value("old")}), ElementsAre("90", "absent"));
    EXPECT_THAT(stored("k"), ElementsAre("1"));
}

TEST_F(CStore, ValuesAreListedInOrder) {
    ok(sf_set(store, "a/2", sf_text("two"), 3'600'000));
    ok(sf_set(store, "a/1", {nullptr, 0}, 0));
    ok(sf_set(store, "a/3", sf_text("gone"), 0));
    ok(sf_set(store, "b", sf_text("other"), 0));
    ok(sf_erase(store, "a/3"));
    sf_cursor* cursor = nullptr;
    ok(sf_scan(store, "a/", &cursor));
    Lines found;
    const sf_named_value* one = nullptr;
    while (sf_cursor_next(cursor, &one) == SF_OK) {
        found.push_back(text_of(one->name) + "=" + text_of(one->value) +
                        (one->expires_ns > 0 ? " for a while" : ""));
    }
    EXPECT_EQ(sf_cursor_next(cursor, &one), SF_END);
    sf_cursor_free(cursor);
    EXPECT_THAT(found, ElementsAre("a/1=", "a/2=two for a while"));
}

TEST_F(CStore, OptionsAndErrorsCrossOver) {
    const auto open_with = [&](const std::filesystem::path& file, std::uint64_t flags) {
        const auto options = options_with<sf_store_options>([&](auto& all) { all.flags = flags; });
        sf_store* opened = store;
        const sf_status status = sf_open(file.c_str(), &options, &opened);
        EXPECT_EQ(opened == nullptr, status != SF_OK);
        const sf_new_record record = new_record("k", "x");
        const sf_status appended = status == SF_OK ? sf_append(opened, &record, nullptr) : status;
        ok(sf_close(opened));
        return appended;
    };
    write_file(directory / "text", "some text");
    EXPECT_EQ(open_with(directory / "text", 0), SF_FOREIGN_FILE);
    EXPECT_EQ(open_with(directory.path(), 0), SF_NOT_A_FILE);
    EXPECT_EQ(open_with(path, SF_OPEN_READ_ONLY), SF_READ_ONLY);
    EXPECT_EQ(open_with(path, SF_OPEN_WRITTEN | SF_OPEN_COMPRESSED | SF_OPEN_MAPPED), SF_OK);
    EXPECT_EQ(open_with(path, 1 << 20), SF_INVALID_ARGUMENT);
    EXPECT_EQ(open_with(directory / "absent.ss", SF_OPEN_MUST_EXIST), SF_NOT_FOUND);
    EXPECT_THAT(sf_last_error(), HasSubstr("absent.ss"));
    std::jthread{[] { EXPECT_STREQ(sf_last_error(), ""); }}.join();
}

TEST_F(CStore, TheStructOfANewerProgramIsUnderstoodAndAWrongSizeIsNot) {
    struct {
        sf_new_record record = new_record("k", "newer");
        std::uint64_t later_field = 0;
    } newer;
    newer.record.struct_size = sizeof newer;
    ok(sf_append(store, &newer.record, nullptr));
    newer.later_field = 1;
    EXPECT_EQ(sf_append(store, &newer.record, nullptr), SF_INVALID_ARGUMENT);

    sf_new_record wrong = new_record("k", "wrong");
    for (const std::size_t size : {0UL, sizeof(void*), sizeof wrong + 1, SIZE_MAX - 7}) {
        wrong.struct_size = size;
        EXPECT_EQ(sf_append(store, &wrong, nullptr), SF_INVALID_ARGUMENT);
    }
    EXPECT_THAT(stored("k"), ElementsAre("newer"));
}

TEST_F(CStore, ABadRecordIsRefused) {
    const auto status_with = [&](const std::function<void(sf_new_record&)>& change) {
        sf_new_record record = new_record("k", "x");
        change(record);
        return sf_append(store, &record, nullptr);
    };
    EXPECT_THAT((std::vector{status_with([](auto& record) { record.key = nullptr; }),
                             status_with([](auto& record) { record.key = "no key"; }),
                             status_with([](auto& record) { record.payload.data = nullptr; }),
                             status_with([](auto& record) { record.header_count = 1; }),
                             status_with([](auto& record) { record.flags = 2; }),
                             status_with([](auto& record) { record.expected_last = 2; })}),
                ::testing::Each(SF_INVALID_ARGUMENT));
    EXPECT_EQ(status_with([](auto& record) { record.payload.size = SIZE_MAX; }), SF_LIMIT_EXCEEDED);
    EXPECT_EQ(status_with([](auto& record) { record.header_count = SIZE_MAX; }), SF_LIMIT_EXCEEDED);
    EXPECT_THAT(stored("k"), IsEmpty());
}

TEST_F(CStore, ANullOrOutOfRangeArgumentIsAnError) {
    const sf_new_record record = new_record("k", "x");
    const sf_bytes bytes = sf_text("x");
    const sf_read_options bad_start{sizeof bad_start, 0, 9, 0};
    const sf_read_options bad_count{sizeof bad_count, 0, SF_START_LAST, -1};
    sf_store* no_store = nullptr;
    sf_batch* batch = nullptr;
    sf_reader *reader = nullptr, *no_reader = nullptr;
    sf_cursor *cursor = nullptr, *no_cursor = nullptr;
    const sf_record* read = nullptr;
    const sf_named_value* named = nullptr;
    const sf_record blank{};
    char* text = nullptr;
    sf_bytes found{};
    sf_header header{};
    ok(sf_batch_new(&batch));
    ok(sf_read(store, "k", nullptr, &reader));
    ok(sf_scan(store, "", &cursor));
    // clang-format off
    EXPECT_THAT((std::vector{
        sf_open(nullptr, nullptr, &no_store), sf_open(path.c_str(), nullptr, nullptr),
        sf_flush(nullptr), sf_mark_end_of_stream(nullptr),
        sf_append(nullptr, &record, nullptr), sf_append(store, nullptr, nullptr),
        sf_batch_new(nullptr), sf_batch_clear(nullptr),
        sf_batch_add(nullptr, &record), sf_batch_add(batch, nullptr),
        sf_batch_set(nullptr, "a", bytes, 0), sf_batch_set(batch, nullptr, bytes, 0),
        sf_batch_set(batch, "a", {nullptr, 1}, 0), sf_batch_set(batch, "a", bytes, -1),
        sf_batch_erase(nullptr, "a"), sf_batch_erase(batch, nullptr),
        sf_batch_require(nullptr, "a", bytes), sf_batch_require(batch, nullptr, bytes),
        sf_batch_require_absent(nullptr, "a"), sf_batch_require_absent(batch, nullptr),
        sf_commit(nullptr, batch, nullptr, 0), sf_commit(store, nullptr, nullptr, 0),
        sf_get(nullptr, "a", &text, nullptr), sf_get(store, nullptr, &text, nullptr),
        sf_get(store, "a", nullptr, nullptr),
        sf_set(nullptr, "a", bytes, 0), sf_set(store, "a", bytes, INT64_MAX),
        sf_erase(nullptr, "a"), sf_erase(store, nullptr),
        sf_scan(nullptr, "", &no_cursor), sf_scan(store, nullptr, &no_cursor),
        sf_scan(store, "", nullptr),
        sf_cursor_next(nullptr, &named), sf_cursor_next(cursor, nullptr),
        sf_read(nullptr, "k", nullptr, &no_reader), sf_read(store, nullptr, nullptr, &no_reader),
        sf_read(store, "k", nullptr, nullptr),
        sf_read(store, "k", &bad_start, &no_reader), sf_read(store, "k", &bad_count, &no_reader),
        sf_reader_next(nullptr, 0, &read), sf_reader_next(reader, -2, &read),
        sf_reader_next(reader, 0, nullptr),
        sf_find_header(nullptr, "a", &found), sf_find_header(&blank, nullptr, &found),
        sf_find_header(&blank, "a", nullptr),
        sf_get_header(nullptr, 0, &header), sf_get_header(&blank, 0, nullptr)}),
        ::testing::Each(SF_INVALID_ARGUMENT));
    // clang-format on
    EXPECT_STREQ(sf_last_error(), "header must not be null");
    EXPECT_EQ(sf_text(nullptr).size, 0);
    sf_batch_free(batch);
    sf_reader_free(reader);
    sf_cursor_free(cursor);
    sf_batch_free(nullptr);
    sf_reader_free(nullptr);
    sf_cursor_free(nullptr);
}

TEST_F(CStore, TheExampleInvoicesEachShipmentOnce) {
    const std::string program = built("examples/invoicing/invoicing");
    std::string printed;
    for (const Command& command : {Command{program, "ship", path, "2"},
                                   {program, "run", path},
                                   {program, "run", path},
                                   {program, "show", path}}) {
        const Finished finished = run(command);
        EXPECT_EQ(finished.status, 0) << finished.err;
        printed += finished.out + finished.err;
    }
    EXPECT_EQ(printed, "invoice 1 for {\"id\":1}\ninvoice 2 for {\"id\":2}\n");
}

}  // namespace
}  // namespace streamfile::testing::runtime
