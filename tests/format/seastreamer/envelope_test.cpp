#include "format/seastreamer/envelope.hpp"

#include "format/bytes/base64.hpp"
#include "tests/support/pipe_lines.hpp"

#include <gtest/gtest.h>

namespace streamfile::testing {
namespace {

using namespace std::string_literals;

std::string wrapped(const Contents& contents) {
    return line_of(contents).substr(std::string{"[2031-05-06T07:08:09.987 | jobs | 12] "}.size());
}

std::string envelope(std::string prefix, std::string_view bytes) {
    detail::append_base64(prefix, bytes);
    return prefix;
}

TEST(Envelopes, AreUsedOnlyWhereALineWouldLoseSomething) {
    for (const std::string plain : {"a b", "[x]", "é", "rs3:", "a\tb"}) {
        EXPECT_EQ(wrapped({{}, plain, ""}), plain);
    }
    for (const std::string payload : {"", " a", "a\u00a0", "a\nb", "a\rb", "\xe9", "rs2:"}) {
        EXPECT_EQ(wrapped({{}, payload, ""}), envelope("rs1:", "\0\0\0\0"s + payload));
    }
}

TEST(Envelopes, HoldHeadersAsTextWhereThatKeepsThem) {
    EXPECT_EQ(wrapped({{{"to", "a:b"}, {"n", ""}}, "p", ""}),
              envelope("rs1:", "\0\0\0\x0cto: a:b\nn: \np"s));
    EXPECT_EQ(wrapped({{{"n:", "v"}}, "p", ""}),
              envelope("rs2:", "\0\0\0\x0b\0\0\0\2n:\0\0\0\1vp"s));
    EXPECT_EQ(open_envelope(envelope("rs1:", "\0\0\0\x08 n :v:w p"s)),
              (Contents{{{"n", "v:w"}}, "p", ""}));
}

TEST(Envelopes, AreOpenedPastAHeaderLineWithNoColon) {
    EXPECT_EQ(open_envelope(envelope("rs1:", "\0\0\0\x10n: one\ntwo\n\nm:v\np"s)),
              (Contents{{{"n", "one"}, {"m", "v"}}, "p", ""}));
    EXPECT_EQ(open_envelope(envelope("rs1:", "\0\0\0\3no\n"s)), (Contents{{}, "", ""}));
}

TEST(Envelopes, KeepHeaderBytesThatAreNotUtf8) {
    EXPECT_EQ(open_envelope(envelope("rs1:", "\0\0\0\x10\x80 : caf\xe9 \r\nn:v\u00a0p"s)),
              (Contents{{{"\x80", "caf\xe9"}, {"n", "v"}}, "p", ""}));
}

TEST(Envelopes, ThatAreMalformedAreOrdinaryPayloads) {
    for (const std::string& payload :
         {"rs1:"s, "rs1:AAAAAA"s, "rs1:AAAAAB=="s, "rs1:AAAAAA==AAAA"s, "rs1:AAAA AAA"s,
          envelope("rs1:", "\0\0\0"s), envelope("rs1:", "\xff\xff\xff\xffp"),
          envelope("rs2:", "\0\0\0\5\0\0\0\1n"s), envelope("rs2:", "\0\0\0\4\xff\xff\xff\xff"s)}) {
        EXPECT_EQ(open_envelope(payload), (Contents{{}, payload, ""}));
    }
}

}  // namespace
}  // namespace streamfile::testing
