#include <streamfile/convert.hpp>
#include <streamfile/maintenance.hpp>

#include "runtime/persistence/subscription_lock.hpp"
#include "tests/support/engine_fixture.hpp"
#include "tests/support/fork.hpp"

#include <grp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

// A file that is made from a stream file must not give access to anyone who has no access to the
// original.
namespace streamfile::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Person {
    const char* name;
    uid_t user;
    gid_t group;
};

constexpr Person file_owner{"owner", 4000, 4000};
constexpr Person group_member{"member", 4001, 4000};
constexpr Person named_user{"named", 4242, 4242};
constexpr Person colleague{"colleague of named", 4243, 4242};
constexpr Person in_roots_group{"in root's group", 4300, 0};

bool succeeds_as(const Person& person, const std::function<bool()>& work) {
    return Fork{[&] {
               return setgroups(0, nullptr) == 0 && setgid(person.group) == 0 &&
                      setuid(person.user) == 0 && work();
           }}
        .succeeds();
}

Lines who_may(int use, const fs::path& path) {
    Lines names;
    for (const Person& person : {file_owner, group_member, named_user, colleague, in_roots_group}) {
        if (succeeds_as(person, [&] { return access(path.c_str(), use) == 0; })) {
            names.emplace_back(person.name);
        }
    }
    return names;
}

/// Sets the POSIX ACL `user::rw, user:4242:G, group::-, mask::G,
/// other::-`, where G is `granted`. `kind` is "access" or "default".
bool grant_named_user(const fs::path& path, const char* kind, std::uint16_t granted) {
    struct ListEntry {
        std::uint16_t tag;
        std::uint16_t permissions;
        std::uint32_t id = ~0U;
    };
    const struct {
        std::uint32_t version;
        std::array<ListEntry, 5> entries;
    } list{2, {{{1, 6}, {2, granted, named_user.user}, {4, 0}, {16, granted}, {32, 0}}}};
    const std::string name = std::string{"system.posix_acl_"} + kind;
    return setxattr(path.c_str(), name.c_str(), &list, sizeof list, 0) == 0;
}

class Permissions : public ::testing::Test {
protected:
    void SetUp() override {
        must(must(Store::open(path)).append("k", "secret"));
        fs::permissions(directory.path(), fs::perms::all);
        fs::permissions(path, fs::perms{0640});
        if (chown(path.c_str(), file_owner.user, file_owner.group) != 0) {
            GTEST_SKIP() << "this user may not give files away";
        }
        write_file(directory / "probe", "");
        if (!grant_named_user(directory / "probe", "access", R_OK)) {
            GTEST_SKIP() << "this file system has no access lists";
        }
    }
    void TearDown() override { umask(umask_before); }

    void make_copies() const {
        const Store store = must(Store::open(path, {.read_only = true}));
        must(backup(store, directory / "backup"));
        must(repair(store, directory / "repair"));
        must(convert(path, directory / "convert", FileKind::seastreamer));
    }
    [[nodiscard]] std::vector<Lines> readers_of_copies() const {
        return {who_may(R_OK, directory / "backup"), who_may(R_OK, directory / "repair"),
                who_may(R_OK, directory / "convert")};
    }

    mode_t umask_before = umask(022);
    TempDir directory;
    fs::path path = directory / "test.ss";
};

TEST_F(Permissions, ACopyKeepsTheAccessListRatherThanOpenToTheGroup) {
    ASSERT_TRUE(grant_named_user(path, "access", R_OK));
    make_copies();
    EXPECT_THAT(readers_of_copies(), Each(ElementsAre("named")));
}

TEST_F(Permissions, ACopyKeepsTheGroupAndGainsNothingFromItsDirectory) {
    ASSERT_TRUE(grant_named_user(directory.path(), "default", R_OK));
    make_copies();
    EXPECT_THAT(readers_of_copies(), Each(ElementsAre("owner", "member")));
}

TEST_F(Permissions, ACopyThatCannotHaveTheGroupIsItsMakersAlone) {
    ASSERT_TRUE(grant_named_user(path, "access", R_OK));
    ASSERT_TRUE(succeeds_as(named_user, [&] { return make_copies(), true; }));
    EXPECT_THAT(readers_of_copies(), Each(ElementsAre("named")));
}

TEST_F(Permissions, TheUmaskStillNarrowsACopy) {
    umask(077);
    make_copies();
    EXPECT_THAT(readers_of_copies(), Each(IsEmpty()));
}

TEST_F(Permissions, TheLockFileAndACompactedFileAreOpenToThoseWhoHadTheFile) {
    ASSERT_TRUE(grant_named_user(path, "access", R_OK | W_OK));
    umask(077);
    must(detail::SubscriptionLocks::open(path));
    Store store = must(Store::open(path));
    must(compact(store));
    for (const int use : {R_OK, W_OK}) {
        EXPECT_THAT(who_may(use, path.string() + ".lock"), ElementsAre("owner", "named"));
        EXPECT_THAT(who_may(use, path), ElementsAre("owner", "named"));
    }
}

}  // namespace
}  // namespace streamfile::testing
