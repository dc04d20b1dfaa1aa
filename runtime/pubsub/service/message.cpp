#include "runtime/pubsub/service/message.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/text.hpp"

#include <algorithm>
#include <cctype>

namespace streamfile::detail::pubsub {
namespace {

constexpr std::size_t max_resource_name_bytes = 255;
constexpr std::size_t max_attributes = 100;
constexpr std::size_t max_attribute_name_bytes = 256;
constexpr std::size_t max_attribute_value_bytes = 1024;
constexpr std::size_t max_ordering_key_bytes = 1024;
constexpr std::size_t max_message_bytes = 10'000'000;

Result<void> check_text(std::string_view what, std::string_view text, std::size_t max_bytes) {
    if (text.size() > max_bytes) {
        return fail(ErrorCode::limit_exceeded, "{} has {} bytes, and Pub/Sub's limit is {}", what,
                    text.size(), max_bytes);
    }
    if (is_utf8(text)) return {};
    return fail(ErrorCode::invalid_argument, "{} is not UTF-8, which Pub/Sub requires", what);
}

/// Pub/Sub bans attribute names that start with "goog", in upper or lower case.
bool is_reserved_attribute(std::string_view name) {
    // Names that start with `googclient_` are allowed. Google's own clients add such attributes to
    // messages, and a handler may publish a message again with the attributes that it came with.
    if (name.starts_with("googclient_")) return false;
    constexpr std::string_view prefix = "goog";
    return std::ranges::equal(name.substr(0, prefix.size()), prefix, {},
                              [](unsigned char byte) { return std::tolower(byte); });
}

Result<void> add_attribute(Message& message, Header header) {
    const std::string what = "header " + quoted(header.name);
    SF_TRY(check_text("the name of " + what, header.name, max_attribute_name_bytes));
    SF_TRY(check_text("the value of " + what, header.value, max_attribute_value_bytes));
    if (header.name.empty() || is_reserved_attribute(header.name)) {
        return fail(
            ErrorCode::invalid_argument,
            "{}: on Pub/Sub a name cannot be empty or start with goog, in upper or lower case",
            what);
    }
    if (message.attributes.emplace(header.name, header.value).second) return {};
    return fail(ErrorCode::invalid_argument, "{} is there twice, and Pub/Sub would keep only one",
                what);
}

}  // namespace

std::size_t Message::size_bytes() const {
    std::size_t size = data.size() + ordering_key.size();
    for (const auto& [name, value] : attributes) size += name.size() + value.size();
    return size;
}

Result<void> check_resource_name(std::string_view what, std::string_view name) {
    const auto is_letter = [](char byte) {
        return (byte >= 'A' && byte <= 'Z') || (byte >= 'a' && byte <= 'z');
    };
    const auto is_allowed = [&](char byte) {
        return is_letter(byte) ||
               std::string_view{"0123456789._-~+%"}.find(byte) != std::string_view::npos;
    };
    if (name.size() >= 3 && name.size() <= max_resource_name_bytes && is_letter(name.front()) &&
        std::ranges::all_of(name, is_allowed) && !name.starts_with("goog")) {
        return {};
    }
    return fail(name.size() > max_resource_name_bytes ? ErrorCode::limit_exceeded
                                                      : ErrorCode::invalid_argument,
                "{} {} is not valid on Pub/Sub: use 3 to {} of A-Z a-z 0-9 . _ - ~ + %, and start "
                "with a letter, but not with goog",
                what, quoted(name), max_resource_name_bytes);
}

Result<Message> message_of(const PendingRecord& pending) {
    const Record& record = pending.record;
    SF_TRY(check_resource_name("topic", record.key));
    if (pending.has_timestamp) {
        return fail(ErrorCode::invalid_argument,
                    "Pub/Sub sets a message's time itself: put the timestamp in a header");
    }
    SF_TRY(check_text("the partition key", record.partition_key, max_ordering_key_bytes));
    Message message{std::string{record.payload}, {}, std::string{record.partition_key}};
    Headers headers{record.headers};
    headers.erase(attempt_header);
    for (const Header header : headers) SF_TRY(add_attribute(message, header));

    if (message.attributes.size() > max_attributes) {
        return fail(ErrorCode::limit_exceeded,
                    "the record has {} headers, and Pub/Sub's limit is {}",
                    message.attributes.size(), max_attributes);
    }
    if (message.size_bytes() > max_message_bytes) {
        return fail(ErrorCode::limit_exceeded, "the record has {} bytes, and Pub/Sub's limit is {}",
                    message.size_bytes(), max_message_bytes);
    }
    if (message.data.empty() && message.attributes.empty()) {
        return fail(ErrorCode::invalid_argument,
                    "Pub/Sub takes no empty message: give it a payload or a header");
    }
    return message;
}

OwnedRecord record_of(std::string_view topic, const Received& received) {
    const Message& message = received.message;
    Headers headers;
    for (const auto& [name, value] : message.attributes) headers.add(name, value);
    headers.erase(attempt_header);
    if (received.delivery_count > 0)
        headers.add(attempt_header, std::to_string(received.delivery_count));
    return OwnedRecord{
        {topic, received.id, received.published, headers, message.data, message.ordering_key, {}}};
}

}  // namespace streamfile::detail::pubsub
