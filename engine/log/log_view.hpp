#pragma once

#include "engine/catalog/catalog.hpp"
#include "engine/threads/mutex.hpp"
#include "format/file/file_header.hpp"

#include <atomic>
#include <utility>

namespace streamfile::detail {

/// How often frames that were in the catalog have gone from the file.
struct Losses {
    /// Counts the times that the catalog was built again. That happens when frames in it were cut
    /// off or freed, and when a checkpoint is loaded after damage.
    std::uint64_t rebuilds = 0;
    /// Counts only those rebuilds of the catalog that happened because a writer cut frames off.
    std::uint64_t rewinds = 0;
    /// All frames before this offset survived the last rewind.
    Offset rewound_to{};
};

/// What the threads of a handle see of a log: its catalog and its newest slot. Any thread may read
/// it and complete partial keys. Only the log's `Recovery` changes it in any other way.
///
/// Readers do not wait while recovery reads frames, because the catalog is consistent after each
/// frame. It is not consistent during a rebuild, within a wide commit, or while recovery skips
/// damage. For that time recovery calls `hide`, and `inspect` waits until `show`.
class LogView {
public:
    explicit LogView(Format format) : catalog_(format) {}

    /// Calls `look` with the catalog, under the lock, and returns its result.
    template <class Look>
    auto inspect(const Look& look) const SF_EXCLUDES(mutex_) {
        const Lock lock{mutex_};
        while (is_hidden_) shown_.wait(mutex_);
        return look(catalog_);
    }
    /// Does what `inspect` does, for a `look` that calls `Catalog::complete`.
    template <class Look>
    auto complete(const Look& look) SF_EXCLUDES(mutex_) {
        const Lock lock{mutex_};
        while (is_hidden_) shown_.wait(mutex_);
        return look(catalog_);
    }
    /// Gives the catalog without locking `mutex_`. That is safe only on the one thread that applies
    /// frames. Even that thread may look at rows, sums and doubt only while no key is partial.
    [[nodiscard]] const Catalog& own_catalog() const SF_UNCHECKED { return catalog_; }

    [[nodiscard]] Slot slot() const {
        const Lock lock{mutex_};
        return slot_;
    }
    [[nodiscard]] Offset rewound_to() const {
        const Lock lock{mutex_};
        return rewound_to_;
    }

    // These four getters take no lock, because readers call them for every block.
    [[nodiscard]] std::uint64_t rebuilds() const { return rebuilds_; }
    [[nodiscard]] std::uint64_t rewinds() const { return rewinds_; }
    [[nodiscard]] Replacement replacement() const { return replacement_; }
    [[nodiscard]] Offset last_retention_change() const { return last_retention_change_; }

    /// Calls `change` with the catalog, under the lock. The callback must do no I/O.
    template <class Change>
    void change(const Change& change) SF_EXCLUDES(mutex_) {
        const Lock lock{mutex_};
        change(catalog_);
        if (is_hidden_) return;
        last_retention_change_.store(catalog_.last_retention_change(), std::memory_order_release);
    }

    void hide() {
        const Lock lock{mutex_};
        is_hidden_ = true;
    }
    /// Sets the slot and the losses, and wakes the threads that wait for a hidden catalog. This is
    /// one step, so whoever sees a rebuilt catalog also sees the raised count of rebuilds.
    void show(const Slot& slot, const Losses& losses) {
        const Lock lock{mutex_};
        slot_ = slot;
        rewound_to_ = losses.rewound_to;
        rebuilds_ = losses.rebuilds;
        replacement_ = slot.replacement;
        last_retention_change_ = catalog_.last_retention_change();
        rewinds_ = losses.rewinds;
        if (std::exchange(is_hidden_, false)) shown_.notify_all();
    }

private:
    mutable Mutex mutex_;
    mutable Condition shown_;
    bool is_hidden_ SF_GUARDED_BY(mutex_) = false;
    Catalog catalog_ SF_GUARDED_BY(mutex_);
    Slot slot_ SF_GUARDED_BY(mutex_);
    Offset rewound_to_ SF_GUARDED_BY(mutex_){};

    // These are changed only under `mutex_`. They are atomic so that their getters need not lock
    // it.
    std::atomic<std::uint64_t> rebuilds_{0};
    std::atomic<std::uint64_t> rewinds_{0};
    std::atomic<Replacement> replacement_{Replacement::none};
    std::atomic<Offset> last_retention_change_{};
};

}  // namespace streamfile::detail
