#include <streamfile/error.hpp>

#include <gmock/gmock.h>

namespace streamfile::testing {
namespace {

TEST(Results, CheckingAnErrorThrowsItsMessage) {
    const Error error{ErrorCode::no_space, "the disk is full"};
    using Thrown = tl::bad_expected_access<Error>;
    const auto says_why = ::testing::ThrowsMessage<Thrown>(::testing::StrEq(error.message));
    EXPECT_THAT([&] { Result<int>{tl::unexpected(error)}.value(); }, says_why);
    EXPECT_THAT([&] { or_throw(tl::unexpected(error)); }, says_why);
    EXPECT_NO_THROW(or_throw({}));
}

}  // namespace
}  // namespace streamfile::testing
