#include <streamfile/maintenance.hpp>

#include "format/file/file_header.hpp"
#include "tests/support/engine_fixture.hpp"

#include <sys/stat.h>
#include <thread>

namespace streamfile::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_P(Engine, AFileThatIsNotOursIsNamedAsSuchAndNeverWritten) {
    const std::vector<std::tuple<std::string, ErrorCode, std::string>> cases{
        {"", ErrorCode::empty_file, "is empty"},
        {"some notes\n", ErrorCode::foreign_file, "not a stream file"},
        {std::string(100'000, '\0'), ErrorCode::foreign_file, "not a stream file"},
        {detail::encode_preamble({.format = detail::Format{3}}), ErrorCode::newer_format,
         "version 3"},
        {detail::encode_preamble({.required_features = 4}), ErrorCode::newer_format, "0x4"},
        {detail::encode_preamble({}).substr(0, 100), ErrorCode::damaged, "truncated"},
    };
    for (const auto& [bytes, code, words] : cases) {
        write_file(path, bytes);
        const Result<Store> store = try_open();
        ASSERT_EQ(code_of(store), code) << words;
        EXPECT_THAT(store.error().message, HasSubstr(words));
        EXPECT_THAT(store.error().message, HasSubstr(path.native()));
        EXPECT_EQ(read_file(path), bytes);
    }
}

TEST_P(Engine, AnUnknownOptionalFeatureAllowsReadingOnly) {
    write_file(path, detail::encode_preamble({.optional_features = 1}));
    EXPECT_EQ(code_of(try_open()), ErrorCode::newer_format);
    const Store store = open({.read_only = true});
    EXPECT_EQ(code_of(backup(store, directory / "copy.ss")), ErrorCode::newer_format);
}

TEST_P(Engine, DirectoriesAndPipesAreNotFiles) {
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    for (const auto& other : {std::filesystem::path{path}, directory.path()}) {
        path = other;
        EXPECT_EQ(code_of(try_open()), ErrorCode::not_a_file);
        EXPECT_EQ(code_of(try_open({.read_only = true})), ErrorCode::not_a_file);
    }
}

TEST_P(Engine, OnlyAPlainOpenCreates) {
    EXPECT_EQ(code_of(try_open({.read_only = true})), ErrorCode::not_found);
    EXPECT_EQ(code_of(try_open({.must_exist = true})), ErrorCode::not_found);
    EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
    open();
    EXPECT_TRUE(try_open({.must_exist = true}));
}

TEST_P(Engine, HandlesThatDoNotCommitChangeNothing) {
    write_and_die([](Store& store) { must(store.append("k", "a")); });
    const std::string before = read_file(path) + "torn";
    write_file(path, before);
    EXPECT_EQ(code_of(open({.read_only = true}).append("k", "b")), ErrorCode::read_only);
    EXPECT_THAT(drain(open().read("k")), ElementsAre("k 1 a"));
    EXPECT_EQ(read_file(path), before);
}

TEST_P(Engine, AllWhoRaceToCreateAFileShareIt) {
    {
        std::vector<std::jthread> threads;
        while (threads.size() < 8) threads.emplace_back([&] { must(open().append("k", "a")); });
    }
    EXPECT_EQ(read_all().size(), 8U);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator{directory.path()}, {}), 1);
}

TEST_P(Engine, HandlesMayBeDestroyedInAnyOrder) {
    std::optional<Store> store = open();
    std::optional<Store> copy = store;
    Reader reader = must(store->read("k"));
    store.reset();
    const Ticket ticket = must(copy->submit(noise_batch("k", 1, 1, 0)));
    copy.reset();
    EXPECT_THAT(must(ticket.wait()).sequences, ElementsAre(1));
    EXPECT_THAT(drain(reader), ElementsAre("k 1 "));
}

TEST_P(Engine, CloseEndsWritingAndGivesBackSpace) {
    Store store = open();
    must(store.commit(noise_batch("k", 1, 1000, 256)));
    must(store.close());
    EXPECT_EQ(code_of(store.append("k", "b")), ErrorCode::closed);
    EXPECT_TRUE(store.close());
    const FileInfo file = must(info(open()));
    EXPECT_EQ(file.size_bytes, file.written_bytes);
    EXPECT_EQ(file.size_bytes, file.durable_bytes);
    EXPECT_EQ(check_noise(store.read("k"), 256), 1000U);
}

}  // namespace
}  // namespace streamfile::testing
