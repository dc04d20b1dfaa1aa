#include "bench/harness/interruption.hpp"
#include "bench/systems/system.hpp"
#include "format/errors/try.hpp"

#include <streamfile/store.hpp>

#include <unordered_map>

namespace streamfile::bench {
namespace {

class StreamfileValues final : public ValueTable {
public:
    explicit StreamfileValues(Store store) : store_(std::move(store)) {}

    Result<void> set(const Values& values) override {
        batch_.clear();
        for (const auto& [name, value] : values) batch_.set(name, value);
        SF_TRY(store_.commit(batch_, Durability::written));
        return {};
    }
    Result<std::optional<std::string>> get(std::string_view name) override {
        return store_.get(name);
    }
    Result<void> sync() override { return store_.flush(); }

private:
    Store store_;
    Batch batch_;
};

class StreamfileSystem final : public System {
public:
    explicit StreamfileSystem(const StoreOptions& options) : options_(options) {}

    [[nodiscard]] Traits traits() const override {
        return {.method = streamfile_method(options_), .is_mapped = options_.mapped};
    }

    Result<std::unique_ptr<ValueTable>> open_values(const std::filesystem::path& file,
                                                    std::uint64_t /*size_bytes*/) override {
        return std::make_unique<StreamfileValues>(SF_TRY(Store::open(file, options_)));
    }

    Result<void> append(Feed& feed, const std::filesystem::path& file) override {
        const Workload& workload = feed.workload();
        const Offer& offer = feed.offer();
        StoreOptions options = options_;
        options.durability = offer.durability;
        Store store = SF_TRY(Store::open(file, options));
        std::vector<Batch> batches(offer.threads);
        SF_TRY(feed.run([&](Span records, std::size_t thread) -> Result<void> {
            if (offer.per_commit == 1) {
                SF_TRY(store.append(workload.key(records.first), workload.payload(records.first)));
                return {};
            }
            Batch& batch = batches[thread];
            batch.clear();
            for (std::uint64_t record = records.first; record < records.end; ++record) {
                batch.add(workload.key(record), workload.payload(record));
            }
            if (offer.is_bulk()) {
                SF_TRY(store.submit(batch));
            } else {
                SF_TRY(store.commit(batch));
            }
            return {};
        }));
        return store.close();
    }

    Result<Digest> scan(const Workload& /*workload*/, const std::filesystem::path& file) override {
        Reader reader = SF_TRY(read_all(file));
        for (Digest digest;;) {
            const Result<std::optional<Record>> record = reader.next();
            if (!record) return tl::unexpected(record.error());
            if (!*record) return digest;
            digest.add((*record)->payload);
            if (digest.records % 4096 == 0) SF_TRY(check_not_interrupted());
        }
    }

    Result<void> check(const Workload& workload, const std::filesystem::path& file) override {
        // For each key, the workload's number for the record that should come next.
        std::unordered_map<std::string_view, std::uint64_t> expected;
        for (std::uint64_t key = 0; key < workload.keys(); ++key) expected[workload.key(key)] = key;
        Reader reader = SF_TRY(read_all(file));
        while (const auto record = SF_TRY(reader.next())) {
            SF_TRY(check_not_interrupted());
            const auto next = expected.find(record->key);
            if (next == expected.end() || record->sequence != next->second / workload.keys() + 1 ||
                record->payload != workload.payload(next->second)) {
                return detail::fail(ErrorCode::damaged, "record {} of {} is not what was written",
                                    record->sequence, record->key);
            }
            next->second += workload.keys();
        }
        return {};
    }

private:
    [[nodiscard]] Result<Reader> read_all(const std::filesystem::path& file) const {
        return SF_TRY(Store::open(file, {.read_only = true,
                                         .io_path = options_.io_path,
                                         .mapped = options_.mapped}))
            .read_all();
    }

    StoreOptions options_;
};

}  // namespace

Method streamfile_method(const StoreOptions& options) {
    return {"streamfile",
            fmt::format("{}{}{}", options.io_path == IoPath::io_uring ? "io_uring" : "plain calls",
                        options.compression == Compression::zstd ? ", zstd" : "",
                        options.mapped ? ", mapped" : "")};
}

std::unique_ptr<System> streamfile_system(const StoreOptions& options) {
    return std::make_unique<StreamfileSystem>(options);
}

}  // namespace streamfile::bench
