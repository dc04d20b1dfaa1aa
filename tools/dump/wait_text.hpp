#pragma once

#include "format/text/time_text.hpp"
#include "tools/text/escape.hpp"
#include "tools/text/quantity.hpp"

#include <streamfile/subscriptions.hpp>

namespace streamfile::tools {

/// Says until when a message waits, and why, as in `until T, retry after 2 attempts: 503`.
inline std::string describe_wait(const WaitingMessage& message) {
    std::string text = "until ";
    detail::append_timestamp(text, message.due);
    text += ", ";
    text += message.reason == WaitReason::delay ? "delayed" : to_string(message.reason);
    if (message.attempts > 0) text += " after " + counted(message.attempts, "attempt");
    if (!message.error.empty()) append_printable(text += ": ", message.error, "\\");
    return text;
}

}  // namespace streamfile::tools
