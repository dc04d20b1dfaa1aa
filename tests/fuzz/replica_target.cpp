// The fuzz target for replicas. Checksums are disabled, as for stream files. An input is one byte
// that chooses the moment to restore, and then the files of a replica: for each its path, an LF,
// its size in two bytes, and its contents.

#include <streamfile/maintenance.hpp>

#include "engine/io/paused_clock.hpp"
#include "engine/replica/moments.hpp"
#include "engine/replica/replicator.hpp"
#include "engine/replica/restore.hpp"
#include "engine/store/handle.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/torture/fake_machine.hpp"

#include <set>

namespace streamfile::testing {
namespace {

using namespace detail;
using namespace std::chrono_literals;
using Files = std::map<std::string, std::string>;

class UploadToMemory final : public Upload {
public:
    explicit UploadToMemory(Files& files) : files_(files) {}

    Result<void> write(Offset offset, std::string_view bytes) override {
        bytes_.resize(std::max(bytes_.size(), to_bytes(offset) + bytes.size()));
        bytes_.replace(to_bytes(offset), bytes.size(), bytes);
        return {};
    }
    Result<void> finish(std::string_view path) override {
        files_[std::string{path}] = bytes_;
        return {};
    }

private:
    Files& files_;
    std::string bytes_;
};

class PlaceInMemory final : public ReplicaPlace {
public:
    explicit PlaceInMemory(Disk& disk) : disk_(disk) {}

    [[nodiscard]] const std::string& name() const override { return name_; }
    Result<void> list(std::string_view folder, const OnName& visit) override {
        std::set<std::string_view> folders;
        for (const auto& [path, bytes] : files) {
            const std::size_t slash = path.find('/');
            const std::string_view parent{path.data(), slash == path.npos ? 0 : slash};
            if (parent == folder) visit(path.substr(slash + 1), bytes.size());
            if (folder.empty() && folders.insert(parent).second) visit(parent, std::nullopt);
        }
        return {};
    }
    Result<std::string> read(std::string_view path, std::size_t max_bytes) override {
        return files[std::string{path}].substr(0, max_bytes);
    }
    Result<void> fetch(std::string_view folder, std::span<const std::string> names,
                       const std::filesystem::path& scratch, const OnFile& visit) override {
        for (std::size_t index = 0; index < names.size(); ++index) {
            SF_TRY(disk_.remove(scratch));
            SF_TRY(disk_.create(scratch, files.at(std::string{folder} + '/' + names[index])));
            SF_TRY(visit(index, scratch));
        }
        return {};
    }
    Result<void> make_folder(std::string_view, const std::filesystem::path&) override { return {}; }
    Result<std::unique_ptr<Upload>> upload(const std::filesystem::path&) override {
        return std::make_unique<UploadToMemory>(files);
    }
    Result<void> remove(std::string_view folder, std::span<const std::string> names) override {
        for (const std::string& name : names) files.erase(std::string{folder} + '/' + name);
        return {};
    }
    Result<void> remove_folder(std::string_view) override { return {}; }

    Files files;

private:
    Disk& disk_;
    std::string name_ = "place";
};

Environment fake_environment(FakeMachine& machine, Format format = newest_format) {
    return {machine.start_process(),
            std::make_shared<PausedClock>(),
            false,
            {.format = format, .spill_names = 6, .page_bytes = 60, .piece_bytes = 400}};
}

void ship_file(const Environment& environment, ReplicaPlace& place,
               std::optional<std::chrono::milliseconds> keep) {
    const StoreOptions options{.read_only = true, .log = [](const LogEvent&) {}};
    const std::shared_ptr<LiveLog> live = LiveLog::open("f", options, environment).value();
    Replicator replicator{*live, place, keep};
    if (!replicator.look()) return;
    while (replicator.ship_next().value_or(false)) continue;
    while (replicator.do_chore().value_or(false)) continue;
}

void run_replica(std::string_view input) {
    FakeMachine machine{1};
    const Environment environment = fake_environment(machine);
    PlaceInMemory place{*environment.disk};
    Parser parser{input};
    const auto choice = parser.fixed<std::uint8_t>();
    while (!parser.empty()) {
        const std::string path{parser.bytes(parser.rest().find('\n'))};
        parser.bytes(1);
        place.files[path] = parser.bytes(parser.fixed<std::uint16_t>());
        // The fake disk has no holes, so it would need memory for all of a long file.
        const auto piece = parse_piece_name(path.substr(path.find('/') + 1));
        if (piece && piece->extent.end > Offset{16 * mib}) return;
    }

    (void)list_moments(place);
    RestoreOptions options;
    if (choice > 0) options.at = environment.clock->wall() + 1ms * (choice % 16);
    const Result<Restored> restored = restore_replica(place, "f", options, environment);
    insist(restored.has_value() == environment.disk->locate("f").has_value(),
           "a file appears if and only if the restore succeeds");
    insist(!environment.disk->locate("f.streamfile-tmp"), "no temporary file is left");
    if (restored) ship_file(environment, place, 0s);
}

std::vector<std::string> replica_seeds() {
    std::vector<std::string> inputs;
    for (const Format format : {Format::one, Format::two}) {
        FakeMachine machine{2};
        const Environment environment = fake_environment(machine, format);
        PlaceInMemory place{*environment.disk};
        Store store = Handle::open("f", {}, environment).value();
        for (int round = 1; round <= 9; ++round) {
            insist(store.append("k" + std::to_string(round), std::string(200, 'a')) &&
                       (round != 7 || compact(store)),
                   "a seed");
            environment.clock->sleep_until(environment.clock->now() + 1ms);
            if (round % 3 != 0) continue;
            ship_file(environment, place, std::nullopt);
            Buffer files;
            for (const auto& [path, bytes] : place.files) {
                files.bytes(path + '\n');
                files.fixed(static_cast<std::uint16_t>(bytes.size()));
                files.bytes(bytes);
            }
            insist(restore_replica(place, "f" + std::to_string(round), {}, environment).has_value(),
                   "a seed can be restored");
            for (const char choice : {'\0', '\3'})
                inputs.push_back(choice + std::string{files.view()});
        }
    }
    return inputs;
}

}  // namespace

const Target replica_target{run_replica, replica_seeds};

}  // namespace streamfile::testing
