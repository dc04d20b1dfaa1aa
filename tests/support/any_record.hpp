#pragma once

#include <streamfile/record.hpp>

#include <rapidcheck.h>
#include <string>
#include <vector>

namespace streamfile::testing {

/// A copy of a record's headers, payload and partition key, which can be compared.
struct Contents {
    std::vector<std::pair<std::string, std::string>> headers;
    std::string payload;
    std::string partition_key;

    static Contents of(const Record& record) {
        Contents contents{{}, std::string{record.payload}, std::string{record.partition_key}};
        for (const Header header : record.headers) {
            contents.headers.emplace_back(header.name, header.value);
        }
        return contents;
    }
    [[nodiscard]] Headers owned_headers() const {
        Headers owned;
        for (const auto& [name, value] : headers) owned.add(name, value);
        return owned;
    }
    bool operator==(const Contents&) const = default;
};

/// Generates random contents, rich in the bytes that have a meaning in a pipe line. Call it only
/// inside a RapidCheck property.
inline Contents any_contents() {
    using namespace std::string_literals;
    const auto piece = rc::gen::weightedOneOf<std::string>(
        {{1, rc::gen::arbitrary<std::string>()},
         {6, rc::gen::element("a"s, " "s, "\t"s, "\n"s, "\r"s, ":"s, "["s, "]"s, "|"s, "\0"s, "é"s,
                              "\xff"s, "\u00a0"s, "\u3000"s, "\ufeff"s, "rs1:"s, "rs2:"s,
                              "AAAAAA=="s, "x-streamfile-partition-key"s)}});
    const auto any_bytes = [&] {
        std::string bytes;
        for (int left = *rc::gen::inRange(0, 5); left > 0; --left) bytes += *piece;
        return bytes;
    };
    Contents contents{{}, any_bytes(), *rc::gen::element(true, false, false) ? any_bytes() : ""};
    for (int left = *rc::gen::element(0, 0, 1, 1, 3); left > 0; --left) {
        contents.headers.push_back({any_bytes(), any_bytes()});
    }
    return contents;
}

}  // namespace streamfile::testing
