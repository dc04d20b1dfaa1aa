#include <streamfile/prometheus.hpp>

#include "tests/support/runtime_fixture.hpp"

#include <map>

namespace streamfile::testing::runtime {
namespace {

using Prometheus = PausedTest;

TEST_F(Prometheus, CollectsTheStatsOfEachSubscription) {
    file.subscribe("in", [](const Record& record) {
        return record.payload == "wait" ? retry_after(1s) : ack();
    });
    publish("in", {"a", "b", "wait"});
    std::map<std::string, double> values;
    for (const prometheus::MetricFamily& family : PrometheusCollector{app}.Collect()) {
        for (const prometheus::ClientMetric& metric : family.metric) {
            std::string name = family.name;
            for (const auto& label : metric.label) name += " " + label.value;
            const bool counts = family.type == prometheus::MetricType::Counter;
            values[name] = counts ? metric.counter.value : metric.gauge.value;
        }
    }
    EXPECT_EQ(values.at("streamfile_settled_total app.in in acked"), 2);
    EXPECT_EQ(values.at("streamfile_waiting_retries app.in in"), 1);
    EXPECT_EQ(values.at("streamfile_state app.in in running"), 1);
}

}  // namespace
}  // namespace streamfile::testing::runtime
