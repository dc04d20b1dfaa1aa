#pragma once

/// @file
/// The broker that runs subscriptions on a stream file.

#include <streamfile/broker.hpp>
#include <streamfile/export.hpp>
#include <streamfile/options.hpp>
#include <streamfile/store.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace streamfile {

/// Says when the subscriptions of a file end, other than replays. They end together, and only once
/// each has settled every record of its key and has no retry waiting.
enum class Until : std::uint8_t {
    /// Only when the app is stopped.
    stopped,
    /// After a writer has marked the end of the stream.
    end_of_stream,
    /// As soon as all of them have caught up, without waiting for more records.
    idle,
};

/// Settings of a `FileBroker`.
struct FileBrokerOptions {
    /// How to open the file. The broker's publishers commit with the `durability` that is given
    /// here.
    StoreOptions store = {};
    /// When the file's subscriptions end.
    Until until = Until::end_of_stream;
    /// Sets the end-of-stream mark when the app stops without an error. With this option the app's
    /// own subscriptions ignore the mark, so `Until::end_of_stream` acts as `Until::stopped`.
    bool mark_end_of_stream = false;
    /// The most memory to use for the payloads of waiting retries. Payloads that do not fit are
    /// read from the file again when they fall due.
    std::size_t retry_payload_bytes = std::size_t{128} << 20;
};

/// A stream file as a broker. Subscriptions keep their locks in `FILE.lock`, which holds no data.
class STREAMFILE_API FileBroker final : public Broker {
public:
    /// Makes a broker for the file at `path`. The file is opened, or created, when the app starts,
    /// and closed when it stops.
    explicit FileBroker(std::filesystem::path path, const FileBrokerOptions& options = {});
    /// Uses a store that is open, and leaves it open. `options.store` is ignored. The app calls
    /// `Store::flush` when it stops, so a failure that only a flush would report, such as that of a
    /// submitted commit, is returned by `App::stop`.
    explicit FileBroker(Store store, const FileBrokerOptions& options = {});

private:
    Result<std::shared_ptr<detail::Connection>> connect(
        const detail::AppEnvironment& environment) override;

    std::filesystem::path path_;
    std::optional<Store> store_;
    FileBrokerOptions options_;
};

}  // namespace streamfile
