#include "format/try.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/findings.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/table.hpp"
#include "tools/text/time.hpp"

#include <streamfile/inspect.hpp>
#include <streamfile/subscriptions.hpp>

#include <nlohmann/json.hpp>

namespace streamfile::tools {
namespace {

using Json = nlohmann::ordered_json;
using std::to_string;

std::optional<std::string> latest_of(const KeyInfo& key) {
    if (key.records == 0) return std::nullopt;
    std::string text;
    append_timestamp(text, key.latest);
    return text;
}

std::string as_json(const FileInfo& file, const std::vector<SubscriptionInfo>& subscribed) {
    Json keys = Json::array();
    for (const KeyInfo& key : file.keys) {
        const auto latest = latest_of(key);
        keys.push_back({{"key", key.key},
                        {"first", key.first},
                        {"last", key.last},
                        {"records", key.records},
                        {"stored_bytes", key.stored_bytes},
                        {"latest", latest ? Json(*latest) : Json()}});
    }
    Json subscriptions = Json::array();
    for (const SubscriptionInfo& subscription : subscribed) {
        subscriptions.push_back({{"name", subscription.name},
                                 {"key", subscription.key},
                                 {"lag", subscription.lag},
                                 {"waiting_retries", subscription.waiting_retries}});
    }
    const Json all{{"format", file.format},
                   {"id", file.id},
                   {"size_bytes", file.size_bytes},
                   {"disk_bytes", file.disk_bytes},
                   {"written_bytes", file.written_bytes},
                   {"durable_bytes", file.durable_bytes},
                   {"torn_tail_bytes", file.torn_tail_bytes},
                   {"damage", file.damage},
                   {"keys", std::move(keys)},
                   {"subscriptions", std::move(subscriptions)}};
    // A sentence about damage may hold a path, which may be any bytes.
    return all.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string as_text(const FileInfo& file, const std::vector<SubscriptionInfo>& subscribed) {
    constexpr auto left = Table::Align::left;
    std::uint64_t records = 0;
    Table keys{{{"KEY", left}, {"RECORDS"}, {"FIRST"}, {"LAST"}, {"STORED"}, {"LATEST", left}}};
    for (const KeyInfo& key : file.keys) {
        records += key.records;
        keys.add({key.key, to_string(key.records), to_string(key.first), to_string(key.last),
                  format_size(key.stored_bytes), latest_of(key).value_or("-")});
    }
    Table subscriptions{{{"SUBSCRIPTION", left}, {"KEY", left}, {"LAG"}, {"WAITING RETRIES"}}};
    for (const SubscriptionInfo& subscription : subscribed) {
        subscriptions.add({subscription.name, subscription.key, to_string(subscription.lag),
                           to_string(subscription.waiting_retries)});
    }

    std::string text =
        fmt::format("format  {}\nid      {}\nsize    {}, {} on disk\nholds   {}, {}, {}\n",
                    file.format, file.id, format_size(file.size_bytes),
                    format_size(file.disk_bytes), counted(records, "record"),
                    counted(file.keys.size(), "key"), counted(subscribed.size(), "subscription"));
    if (!file.keys.empty()) text += '\n' + keys.text();
    if (!subscribed.empty()) text += '\n' + subscriptions.text();
    return text;
}

}  // namespace

Result<ExitStatus> run_info(CommandLine& line, Output& output) {
    std::filesystem::path file;
    bool json = false;
    line.path("FILE", "The stream file", file);
    line.flag("--json", "Print one JSON object", json);
    if (const auto status = line.parse()) return *status;

    const Store store = SF_TRY(open_read_only(file));
    FileInfo described = SF_TRY(info(store));
    auto subscribed = subscriptions(store);
    if (!subscribed) {
        if (subscribed.error().code != ErrorCode::damaged)
            return tl::unexpected(subscribed.error());
        described.damage.push_back(subscribed.error().message);
        subscribed = std::vector<SubscriptionInfo>{};
    }
    output.write(json ? as_json(described, *subscribed) : as_text(described, *subscribed));
    return report_findings(described.damage, described.torn_tail_bytes, output);
}

}  // namespace streamfile::tools
