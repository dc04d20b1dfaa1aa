#include <streamfile/maintenance.hpp>

#include "engine/io/descriptor.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <future>
#include <map>
#include <thread>

// What a handle does when its path no longer leads to its file.
namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

void create_another(const fs::path& path) {
    must(must(Store::open(path)).append("other", "x"));
}

/// The ways in which the path `home/current/test.ss` can stop leading to the contents that a store
/// has open. `current` is a symbolic link.
const std::map<std::string, std::function<void(const fs::path&)>>& mishaps() {
    static const std::map<std::string, std::function<void(const fs::path&)>> all{
        {"deleted", [](const fs::path& path) { fs::remove(path); }},
        {"rotated",
         [](const fs::path& path) {
             fs::rename(path, path.string() + ".1");
             std::this_thread::sleep_for(10ms);
             create_another(path);
         }},
        {"restored from a backup",
         [](const fs::path& path) {
             must(backup(must(Store::open(path, {.read_only = true})), path.string() + ".new"));
             fs::rename(path.string() + ".new", path);
         }},
        {"copied over",
         [](const fs::path& path) {
             create_another(path.string() + ".new");
             fs::copy_file(path.string() + ".new", path, fs::copy_options::overwrite_existing);
         }},
        {"emptied", [](const fs::path& path) { fs::resize_file(path, 0); }},
        {"directory replaced",
         [](const fs::path& path) {
             const fs::path directory = fs::canonical(path.parent_path());
             fs::rename(directory, directory.string() + ".old");
             std::this_thread::sleep_for(10ms);
             fs::create_directory(directory);
             create_another(path);
         }},
        {"link turned",
         [](const fs::path& path) {
             const fs::path home = path.parent_path().parent_path();
             fs::create_directory(home / "second");
             create_another(home / "second" / path.filename());
             fs::create_directory_symlink("second", home / "next");
             fs::rename(home / "next", home / "current");
         }},
    };
    return all;
}

fs::path path_behind_a_link(const fs::path& home) {
    fs::create_directories(home / "first");
    fs::create_directory_symlink("first", home / "current");
    return home / "current" / "test.ss";
}

TEST_P(Engine, NothingIsAcknowledgedIntoAFileThatIsGone) {
    for (const auto& [name, strike] : mishaps()) {
        SCOPED_TRACE(name);
        path = path_behind_a_link(directory / name);
        Store store = open_without_threads();
        must(store.append("k", "a"));
        must(store.flush());
        strike(path);
        const std::string in_its_place = fs::exists(path) ? read_file(path) : "";
        const Result<Appended> refused = store.append({"k", "b"}, Durability::written);
        ASSERT_EQ(code_of(refused), ErrorCode::not_found);
        EXPECT_THAT(refused.error().message, HasSubstr(path.string()));
        EXPECT_EQ(code_of(store.append("k", "c")), ErrorCode::not_found);
        EXPECT_EQ(code_of(set_retention(store, {.consumed = true})), ErrorCode::not_found);
        // Whether or not closing succeeds, it must not change any file that is now at the path.
        static_cast<void>(store.close());
        EXPECT_TRUE((fs::exists(path) ? read_file(path) : "") == in_its_place);
    }
}

TEST_P(Engine, AFollowerOfAFileThatIsGoneWakesWithAnError) {
    for (const auto& [name, strike] : mishaps()) {
        SCOPED_TRACE(name);
        path = path_behind_a_link(directory / name);
        must(open().append("k", "a"));
        Reader reader = must(open({.read_only = true}).read("k", Position::end()));
        auto woken = std::async(std::launch::async, [&] { return code_of(reader.next(20s)); });
        ASSERT_EQ(woken.wait_for(20ms), std::future_status::timeout);
        strike(path);
        // Wait less than the reader's 20 s timeout. A reader checks the path when it times out, so
        // a longer wait would pass even if nothing had woken the reader.
        ASSERT_EQ(woken.wait_for(15s), std::future_status::ready);
        EXPECT_EQ(woken.get(), ErrorCode::not_found);
    }
}

TEST_P(Engine, NothingIsAcknowledgedIntoAFileThatAnOlderCopyHasOverwritten) {
    must(open().append("k", "a"));
    const std::string older = read_file(path);
    Store store = open_paused();
    must(store.append("k", "b"));
    pass_time(store, 1s);
    write_file(path, older);
    EXPECT_EQ(code_of(store.append("k", "c")), ErrorCode::not_found);
    EXPECT_THAT(read_all(), ElementsAre("k 1 a"));
}

TEST_P(Engine, DeletionIsNoticedBelowADirectoryThatMayNotBeSearched) {
    if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
    fs::create_directory(directory / "inner");
    fs::permissions(directory / "inner", fs::perms::all);
    EXPECT_TRUE(Fork{[&] {
                    if (chdir((directory / "inner").c_str()) != 0) return false;
                    path = "test.ss";
                    must(open().append("k", "a"));
                    fs::permissions(path, fs::perms::all);
                    if (setuid(65534) != 0) return false;
                    KeptLog log;
                    Store store = open({.log = log.sink()});
                    must(store.append("k", "b"));
                    must(store.health());
                    const bool was_quiet = log.lines().empty();
                    fs::remove(path);
                    return was_quiet && !store.append("k", "c");
                }}.succeeds());
}

TEST_P(Engine, AFileThatIsOpenedByItsDescriptorOutlivesThatAndACompaction) {
    Store other = open();
    std::optional given = detail::Descriptor::open(path, O_RDWR);
    Store store = must(Store::open(fmt::format("/dev/fd/{}", given->get())));
    must(compact(other));
    must(store.append("k", "a"));
    given.reset();
    create_another(directory / "other.ss");
    must(store.append("k", "b"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
}

TEST_P(Engine, ADurableCommitWhoseFileGoesBeforeTheSyncIsNotAcknowledged) {
    Store store = open_without_threads();
    must(store.append("k", "a"));
    disk->before_change = [&](std::string_view call) {
        if (call == "sync") fs::remove(path);
    };
    EXPECT_EQ(code_of(store.append("k", "b")), ErrorCode::outcome_unknown);
    EXPECT_EQ(code_of(store.append("k", "c")), ErrorCode::not_found);
}

TEST_P(Engine, ABusyWriterLearnsThatItsFileIsGone) {
    Store store = open({.durability = Durability::written});
    for (int count = 0; count < 100; ++count) must(store.append("k", "a"));
    fs::remove(path);
    Result<Appended> appended;
    for (int left = 10'000'000; appended && left > 0; --left) appended = store.append("k", "b");
    EXPECT_EQ(code_of(appended), ErrorCode::not_found);
    EXPECT_EQ(code_of(store.close()), ErrorCode::outcome_unknown);
}

TEST_P(Engine, WhatADeletedFileHoldsCanStillBeReadToItsEnd) {
    Store store = open();
    must(store.append("k", "a"));
    Reader reader = must(open({.read_only = true}).read("k"));
    fs::remove(path);
    EXPECT_EQ(must(reader.next(1s)).value().payload, "a");
    EXPECT_FALSE(must(reader.next()));
    EXPECT_EQ(code_of(reader.next(1ms)), ErrorCode::not_found);
}

TEST_P(Engine, ACommitThatCompactionOvertakesBeforeItsSyncIsAcknowledged) {
    Store store = open_without_threads();
    Store other = open_without_threads();
    must(store.append("k", "a"));
    bool has_struck = false;
    disk->before_change = [&](std::string_view call) {
        if (call == "sync" && !std::exchange(has_struck, true)) must(compact(other));
    };
    must(store.append("k", "b"));
    EXPECT_TRUE(has_struck);
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
}

TEST_P(Engine, ARenamedFileKeepsWorkingAndThatIsLoggedOnce) {
    KeptLog log;
    Store store = open({.log = log.sink()});
    must(set_retention(store, {.max_bytes = 10'000}));
    const fs::path renamed = directory / "renamed.ss";
    fs::rename(std::exchange(path, renamed), renamed);
    append_noise(store, "k", 30, 1000);
    must(store.health());
    must(store.close());
    EXPECT_EQ(check_noise(open().read("k"), 1000, range_of(store, "k").floor), 30U);
    EXPECT_THAT(log.lines(), ElementsAre(::testing::MatchesRegex("warning: .*was renamed.*")));
}

TEST_P(Engine, AFileThatIsOpenedWithoutANameTakesCommits) {
    must(open().append("k", "a"));
    const detail::Descriptor kept = detail::Descriptor::open(path, O_RDWR);
    fs::remove(path);
    path = fmt::format("/proc/self/fd/{}", kept.get());
    must(open().append("k", "b"));
    EXPECT_THAT(read_all(), ElementsAre("k 1 a", "k 2 b"));
}

}  // namespace
}  // namespace streamfile::testing
