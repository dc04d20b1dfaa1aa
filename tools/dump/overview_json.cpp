#include "tools/dump/overview_json.hpp"

#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace streamfile::tools {
namespace {

using Json = nlohmann::ordered_json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json();
}

Json or_null(const std::string& name) {
    return name.empty() ? Json() : Json(name);
}

Json row(const std::string& sentence) {
    return sentence;
}

Json row(const KeyInfo& key) {
    std::string latest;
    if (key.records > 0) detail::append_timestamp(latest, key.latest);
    return {{"key", key.key},
            {"first", key.first},
            {"last", key.last},
            {"records", key.records},
            {"stored_bytes", key.stored_bytes},
            {"latest", or_null(latest)}};
}

Json row(const SubscriptionInfo& subscription) {
    Json fields{{"name", subscription.name},
                {"key", subscription.key},
                {"lag", subscription.lag},
                {"waiting_retries", subscription.waiting_retries},
                {"settled", subscription.settled},
                {"oldest_needed", or_null(subscription.oldest_needed)},
                {"running", or_null(subscription.running)}};
    if (subscription.paused) fields["paused"] = true;
    return fields;
}

Json row(const PolicyUse& use) {
    const Retention& policy = use.policy;
    return {{"key", or_null(use.key)},
            {"max_bytes", or_null(policy.max_bytes)},
            {"max_age_ms", policy.max_age ? Json(policy.max_age->count()) : Json()},
            {"consumed", policy.consumed},
            {"discard_unread", policy.discard_unread},
            {"used_bytes", use.used_bytes},
            {"needed_bytes", use.needed_bytes},
            {"held_back_by", or_null(use.held_back_by)}};
}

Json row(const DeadLetterInfo& key) {
    return {{"key", key.key}, {"records", key.records}, {"not_redriven", key.not_redriven}};
}

/// Serialises a value, replacing invalid UTF-8. A description of damage may contain a path, and a
/// path can be any bytes.
std::string text_of(const Json& value) {
    return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

template <class Row>
void write_list(std::string_view name, const std::vector<Row>& rows, Output& output) {
    output.write(fmt::format(",\n  \"{}\": [", name));
    for (std::size_t index = 0; index < rows.size() && output.good(); ++index) {
        output.write((index == 0 ? "\n    " : ",\n    ") + text_of(row(rows[index])));
    }
    output.write(rows.empty() ? "]" : "\n  ]");
}

Result<void> write_keys(Cursor<KeyInfo>& keys, Output& output) {
    output.write(",\n  \"keys\": [");
    for (const char* before = "\n    "; output.good();) {
        const Result<std::optional<KeyInfo>> next = keys.next();
        // The overview has already listed the damage.
        if (!next && next.error().code == ErrorCode::damaged) continue;
        const std::optional<KeyInfo> key = SF_TRY(next);
        if (!key) break;
        output.write(std::exchange(before, ",\n    ") + text_of(row(*key)));
    }
    output.write("\n  ]");
    return {};
}

}  // namespace

Result<void> write_json(const Overview& overview, Cursor<KeyInfo>* all_keys, Output& output) {
    const FileInfo& file = overview.file;
    output.write(fmt::format("{{\n  \"kind\": \"{}\",\n  \"format\": {},\n  \"id\": {}",
                             file.kind == FileKind::streamfile ? "streamfile" : "seastreamer",
                             file.format, text_of(or_null(file.id))));
    for (const auto& [name, size] : {std::pair{"size_bytes", file.size_bytes},
                                     {"disk_bytes", file.disk_bytes},
                                     {"stored_bytes", overview.stored_bytes()},
                                     {"written_bytes", file.written_bytes},
                                     {"durable_bytes", file.durable_bytes},
                                     {"torn_tail_bytes", file.torn_tail_bytes}}) {
        output.write(fmt::format(",\n  \"{}\": {}", name, size));
    }
    write_list("damage", file.damage, output);
    if (all_keys == nullptr) {
        write_list("keys", file.keys, output);
    } else {
        SF_TRY(write_keys(*all_keys, output));
    }
    write_list("subscriptions", overview.subscriptions, output);
    write_list("retention", overview.policies, output);
    write_list("dead_letters", overview.dead_letters, output);
    output.write("\n}\n");
    return {};
}

}  // namespace streamfile::tools
