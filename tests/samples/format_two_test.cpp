#include <streamfile/maintenance.hpp>
#include <streamfile/replication.hpp>

#include "tests/support/catalog_fixture.hpp"
#include "tests/support/process.hpp"

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

namespace streamfile::testing {
namespace {

using nlohmann::json;

json lines_of(const Command& command) {
    const Finished finished = run(command);
    EXPECT_EQ(finished.status, 0) << finished.err;
    json parsed = json::array();
    std::istringstream lines{finished.out};
    for (std::string line; std::getline(lines, line);) parsed.push_back(json::parse(line));
    return parsed;
}

void expect_python_to_read(const std::filesystem::path& file) {
    // Debian's own Python, which is the one that has Debian's modules.
    const Finished finished =
        run({"/usr/bin/python3", STREAMFILE_SOURCE_DIR "/tests/samples/read_ss.py", file});
    ASSERT_EQ(finished.status, 0) << finished.err;
    const json read = json::parse(finished.out);
    const std::string ssdump = built("tools/ssdump");
    std::vector<json> records = lines_of({ssdump, "cat", file, "--format", "ndjson"});
    std::ranges::sort(records, {}, [](const json& record) {
        return std::pair<std::string, Sequence>{record["key"], record["sequence"]};
    });
    ASSERT_GT(records.size(), 100U);
    EXPECT_EQ(read["format"], 2);
    EXPECT_EQ(read["records"], json(records));
    EXPECT_EQ(read["values"], lines_of({ssdump, "state", file, "--json"}));
    EXPECT_EQ(read["keys"].size(), keys_of(must(Store::open(file, {.read_only = true}))).size());
}

TEST_P(Engine, FormatTwoIsReadByAProgramThatKnowsOnlyTheFormatsPage) {
    tuning = small_catalog;
    tuning.wide_commit_names = 40;
    tuning.checkpoint_bytes = 20'000;
    std::mt19937 random{2};
    Store store = open_without_threads();
    const auto commit = [&](int count) {
        Batch batch;
        for (int item = 0; item < count; ++item) {
            const std::string key = random() % 3 == 0 ? "busy" : numbered_key(random() % 150);
            const std::string payload = noise(random(), random() % 3000);
            const std::string request = std::to_string(random() % 500);
            const Timestamp time{std::chrono::days{random() % 40'000}};
            batch.add({.key = key,
                       .payload = payload,
                       .timestamp = random() % 4 == 0 ? std::optional{time} : std::nullopt,
                       .idempotency_key = request,
                       .deliver_at = random() % 9 == 0 ? std::optional{time} : std::nullopt});
            const std::string name = fmt::format("name {}", random() % 200);
            if (random() % 4 == 0) {
                batch.erase(name);
            } else if (random() % 4 == 0) {
                batch.set(name, "brief", std::chrono::hours{5});
            } else {
                batch.set(name, noise(random(), random() % 400));
            }
        }
        must(store.commit(batch, Durability::written));
    };
    for (int round = 0; round < 300; ++round) commit(round % 100 == 50 ? 60 : 2);
    must(remove_key(store, "key.001*"));
    must(purge(store, "busy", {.before = Position::sequence(100)}));
    commit(3);
    // These get short frames, which the reader must decode unless a checkpoint follows.
    for (int left = 40; left > 0; --left) {
        must(store.append({.key = "busy", .payload = noise(left, 5 * left)}, Durability::written));
    }
    ASSERT_GT(runs_of(store).size(), 1U);
    expect_python_to_read(path);

    must(set_retention(store, {.max_bytes = 600'000}));
    must(store.close());
    expect_python_to_read(path);

    const std::filesystem::path restored = path.native() + ".restored";
    must(restore(path, restored));
    expect_python_to_read(restored);
}

}  // namespace
}  // namespace streamfile::testing
