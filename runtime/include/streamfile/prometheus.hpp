#pragma once

/// @file
/// The export of an app's statistics to Prometheus.

#include <streamfile/app.hpp>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace streamfile {

/// Exports `App::stats` to prometheus-cpp, as the metrics that docs/embedding.md lists. Register it
/// with an `Exposer` or a `Gateway`. The app must outlive the collector, and must not be moved.
class PrometheusCollector final : public prometheus::Collectable {
public:
    explicit PrometheusCollector(const App& app) : app_(&app) {}

    /// Returns the current metrics. prometheus-cpp calls this function.
    [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override {
        using Stats = SubscriptionStats;
        using prometheus::MetricType;
        const std::vector<Stats> all = app_->stats();
        std::vector<prometheus::MetricFamily> families;
        const auto begin = [&](const std::string& name, const char* help, MetricType type) {
            families.push_back({"streamfile_" + name, help, type, {}});
        };
        const auto add = [&](auto value_of, const prometheus::ClientMetric::Label& label = {}) {
            for (const Stats& stats : all) {
                prometheus::ClientMetric& metric = families.back().metric.emplace_back();
                metric.label = {{"subscription", stats.name}, {"key", stats.key}};
                if (!label.name.empty()) metric.label.push_back(label);
                metric.counter.value = static_cast<double>(std::invoke(value_of, stats));
                metric.gauge.value = metric.counter.value;
            }
        };

        begin("settled_total", "Deliveries, by how they were settled.", MetricType::Counter);
        add(&Stats::acked, {"outcome", "acked"});
        add(&Stats::dropped, {"outcome", "dropped"});
        add(&Stats::retried, {"outcome", "retried"});
        add(&Stats::postponed, {"outcome", "postponed"});
        add(&Stats::dead_lettered, {"outcome", "dead_lettered"});
        add(&Stats::discarded, {"outcome", "discarded"});
        begin("failures_total", "Failures, by their cause.", MetricType::Counter);
        add(&Stats::exceptions, {"cause", "exception"});
        add(&Stats::undecodable, {"cause", "undecodable"});
        add(&Stats::timeouts, {"cause", "timeout"});
        add(&Stats::lost, {"cause", "lost"});
        add(&Stats::refused, {"cause", "refused"});
        begin("handler_calls_total", "Calls of the handler.", MetricType::Counter);
        add(&Stats::handler_calls);
        begin("handler_seconds_total", "Time spent in the handler.", MetricType::Counter);
        add([](const Stats& stats) {
            return std::chrono::duration<double>{stats.handler_time}.count();
        });
        begin("lag", "Records that are not settled.", MetricType::Gauge);
        add(&Stats::lag);
        begin("waiting_retries", "Messages that wait for a retry.", MetricType::Gauge);
        add(&Stats::waiting_retries);
        begin("in_flight", "Messages in queues, workers and tokens.", MetricType::Gauge);
        add(&Stats::in_flight);
        begin("state", "1 for the state that the subscription is in.", MetricType::Gauge);
        using enum SubscriptionState;
        for (const SubscriptionState state : {standby, running, paused, ended, failed}) {
            add([state](const Stats& stats) { return stats.state == state ? 1 : 0; },
                {"state", std::string{to_string(state)}});
        }
        return families;
    }

private:
    const App* app_;
};

}  // namespace streamfile
