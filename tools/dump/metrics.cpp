#include "tools/dump/metrics.hpp"

#include "tools/text/escape.hpp"

#include <fmt/format.h>

namespace streamfile::tools {
namespace {

std::string label(std::string_view name, std::string_view value) {
    std::string printable;
    append_printable(printable, value);
    std::string text = fmt::format("{}=\"", name);
    for (const char character : printable) {
        if (character == '"' || character == '\\') text += '\\';
        text += character;
    }
    return text + '"';
}

/// Writes gauges that all have the label of one file.
class Gauges {
public:
    Gauges(std::string_view file_name, Output& output)
        : file_label_(label("file", file_name)), output_(output) {}

    void begin(std::string_view name, std::string_view help) {
        name_ = fmt::format("streamfile_{}", name);
        output_.write(fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name_, help));
    }

    template <class Number>
    void add(Number value, std::string_view labels = {}) {
        output_.write(fmt::format("{}{{{}{}{}}} {}\n", name_, file_label_,
                                  labels.empty() ? "" : ",", labels, value));
    }

private:
    std::string file_label_;
    std::string name_;
    Output& output_;
};

void write_subscriptions(Gauges& gauges, std::span<const SubscriptionInfo> all,
                         std::span<const std::optional<Timestamp>> oldest, Timestamp now) {
    const auto labels = [](const SubscriptionInfo& one) {
        return label("subscription", one.name) + ',' + label("key", one.key);
    };
    gauges.begin("subscription_lag", "Records that are not settled.");
    for (const SubscriptionInfo& one : all) gauges.add(one.lag, labels(one));
    gauges.begin("subscription_oldest_unsettled_age_seconds",
                 "How long the oldest unsettled message has been ready, or 0.");
    for (std::size_t index = 0; index < all.size(); ++index) {
        using Seconds = std::chrono::duration<double>;
        const Timestamp since = std::min(oldest[index].value_or(now), now);
        const Seconds age = Seconds{now.time_since_epoch()} - Seconds{since.time_since_epoch()};
        gauges.add(fmt::format("{:.3f}", age.count()), labels(all[index]));
    }
    gauges.begin("subscription_waiting_messages", "Retries, and postponed or delayed messages.");
    for (const SubscriptionInfo& one : all) gauges.add(one.waiting_retries, labels(one));
    gauges.begin("subscription_paused", "1 if an operator has paused it.");
    for (const SubscriptionInfo& one : all) gauges.add(one.paused ? 1 : 0, labels(one));
    gauges.begin("subscription_running", "1 if some process runs it.");
    for (const SubscriptionInfo& one : all) {
        if (one.running) gauges.add(one.running == true ? 1 : 0, labels(one));
    }
}

void write_space(Gauges& gauges, const Overview& overview) {
    gauges.begin("file_stored_bytes", "The space that the records which are kept take.");
    gauges.add(overview.stored_bytes());
    gauges.begin("file_disk_bytes", "The space that the file takes on the disk.");
    gauges.add(overview.file.disk_bytes);
    gauges.begin("file_size_bytes", "The length of the file, with its holes.");
    gauges.add(overview.file.size_bytes);
    gauges.begin("retention_used_bytes", "What counts towards a policy. The file's has no key.");
    for (const PolicyUse& use : overview.policies)
        gauges.add(use.used_bytes, label("key", use.key));
    gauges.begin("retention_limit_bytes", "The policy's limit on that.");
    for (const PolicyUse& use : overview.policies) {
        if (const auto limit = use.policy.max_bytes) gauges.add(*limit, label("key", use.key));
    }
}

}  // namespace

void write_metrics(std::string_view file_name, const Overview& overview,
                   std::span<const std::optional<Timestamp>> oldest, Timestamp now,
                   Output& output) {
    Gauges gauges{file_name, output};
    write_subscriptions(gauges, overview.subscriptions, oldest, now);
    gauges.begin("open_dead_letters", "Dead letters that were not redriven.");
    for (const DeadLetterInfo& key : overview.dead_letters) {
        gauges.add(key.not_redriven, label("key", key.key));
    }
    write_space(gauges, overview);
    gauges.begin("file_faults", "Faults that show without reading the records.");
    gauges.add(overview.file.damage.size());
}

}  // namespace streamfile::tools
