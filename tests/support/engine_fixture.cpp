#include "tests/support/engine_fixture.hpp"

#include "format/file/entry.hpp"

#include <fmt/format.h>
#include <cstring>

namespace streamfile::testing {

INSTANTIATE_TEST_SUITE_P(On, Engine, ::testing::Values(IoPath::io_uring, IoPath::plain),
                         [](const auto& path) {
                             return path.param == IoPath::plain ? "plain" : "io_uring";
                         });

Lines drain(Reader& reader) {
    for (Lines lines;;) {
        const Result<std::optional<Record>> next = reader.next();
        if (code_of(next) == ErrorCode::damaged) {
            const Loss& loss = reader.loss();
            lines.push_back(loss.key.empty()
                                ? "lost"
                                : fmt::format("lost {} {}-{}", loss.key, loss.first, loss.last));
        } else if (code_of(next) == ErrorCode::freed) {
            const Loss& loss = reader.loss();
            lines.push_back(fmt::format("freed {} {}-{}", loss.key, loss.first, loss.last));
        } else if (const auto record = must(next)) {
            lines.push_back(
                fmt::format("{} {} {}", record->key, record->sequence, record->payload));
        } else {
            return lines;
        }
    }
}

Lines drain(Result<Reader> reader) {
    Reader opened = must(std::move(reader));
    return drain(opened);
}

std::string noise(std::uint64_t seed, std::size_t size_bytes) {
    std::string bytes(size_bytes + sizeof seed, '\0');
    for (std::size_t at = 0; at < size_bytes; at += sizeof seed) {
        seed = (seed ^ (seed >> 29)) * 0xBF58476D1CE4E5B9 + 0x9E3779B97F4A7C15;
        std::memcpy(&bytes[at], &seed, sizeof seed);
    }
    bytes.resize(size_bytes);
    return bytes;
}

Batch noise_batch(std::string_view key, Sequence first, std::size_t count, std::size_t size_bytes) {
    Batch batch;
    while (batch.size() < count) batch.add(key, noise(first + batch.size(), size_bytes));
    return batch;
}

Sequence check_noise(Result<Reader> reader, std::size_t size_bytes, Sequence first) {
    Reader opened = must(std::move(reader));
    for (Sequence next = first;; ++next) {
        const auto record = must(opened.next());
        if (!record) return next - 1;
        if (record->sequence != next || record->payload != noise(next, size_bytes)) {
            throw std::runtime_error{fmt::format("record {} is wrong", next)};
        }
    }
}

void append_noise(Store& store, std::string_view key, std::size_t count, std::size_t size_bytes,
                  std::size_t commit_count) {
    const Sequence first = range_of(store, key).next;
    for (Sequence next = first; next < first + count; next += commit_count) {
        must(store.commit(noise_batch(key, next, commit_count, size_bytes), Durability::written));
    }
}

detail::KeyRange range_of(const Store& store, std::string_view key) {
    detail::Handle& handle = detail::Access::handle(store);
    must(handle.refresh());
    return must(handle.range(key));
}

void pin(Store& store, std::string_view key, std::string_view owner, Sequence sequence) {
    detail::Commit commit{detail::Purpose::metadata};
    commit.set(detail::pin_name(key, owner), detail::encode_numbers({sequence}));
    must(detail::Access::handle(store).commit(commit, Durability::written));
}

LogSink KeptLog::sink() {
    return [this](const LogEvent& event) {
        const detail::Lock lock{mutex_};
        lines_.push_back(fmt::format("{}: {}", to_string(event.level), event.message));
    };
}

Lines KeptLog::lines() const {
    const detail::Lock lock{mutex_};
    return lines_;
}

Result<Store> Engine::try_open(StoreOptions options) {
    options.io_path = GetParam();
    return detail::Handle::open(path, options, {.disk = disk, .tuning = tuning});
}

Store Engine::open_without_threads(StoreOptions options) {
    options.io_path = GetParam();
    return must(
        detail::Handle::open(path, options, {.disk = disk, .threads = false, .tuning = tuning}));
}

Store Engine::open_paused(StoreOptions options) {
    options.io_path = GetParam();
    return must(detail::Handle::open(
        path, options, {.disk = disk, .clock = clock, .threads = false, .tuning = tuning}));
}

void Engine::pass_time(const Store& store, std::chrono::seconds time) {
    const detail::Instant end = clock->now() + time;
    for (detail::Instant due; (due = detail::Access::handle(store).run_due_work()) <= end;) {
        clock->sleep_until(due);
    }
    clock->sleep_until(end);
}

void Engine::write_and_die(const std::function<void(Store&)>& work) {
    Store store = open_without_threads();
    work(store);
    const std::string bytes = read_file(path);
    must(store.close());
    write_file(path, bytes);
}

std::vector<detail::FrameInfo> Engine::frames(detail::FrameInfo::Kind kind) {
    std::vector<detail::FrameInfo> found;
    must(detail::for_each_frame(open({.read_only = true}), [&](const detail::FrameInfo& frame) {
        if (frame.kind == kind) found.push_back(frame);
        return true;
    }));
    return found;
}

void Engine::flip(std::uint64_t offset_bytes) {
    const auto file = must(detail::system_disk()->open(path, {}));
    std::string byte(1, '\0');
    ASSERT_EQ(must(file->read(detail::Offset{offset_bytes}, byte, detail::ReadFrom::anywhere)), 1U);
    byte[0] ^= 0x10;
    must(file->write(detail::Offset{offset_bytes}, byte));
}

}  // namespace streamfile::testing
