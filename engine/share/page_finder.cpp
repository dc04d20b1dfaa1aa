#include "engine/share/page_finder.hpp"

namespace streamfile::detail {
namespace {

/// Whether the failure is normal for some processes, or is one that commits report anyway.
bool is_expected(const Error& error) {
    return error.code == ErrorCode::permission_denied || error.code == ErrorCode::no_space ||
           error.code == ErrorCode::not_found;
}

}  // namespace

std::shared_ptr<SharedPage> PageFinder::known() const {
    const Lock lock{mutex_};
    return known_;
}

std::shared_ptr<SharedPage> PageFinder::find(bool creates) {
    std::shared_ptr<SharedPage> page = known();
    return page && page->memory().is_current() ? page : map(creates);
}

std::unique_ptr<Registration> PageFinder::register_follower() {
    std::shared_ptr<SharedPage> page = map(true);
    if (!page) return nullptr;
    Result<std::unique_ptr<Registration>> made = Registration::make(std::move(page));
    if (!made) warn(made.error());
    return made ? *std::move(made) : nullptr;
}

void PageFinder::warn(const Error& error) {
    if (is_expected(error) || has_warned_.exchange(true)) return;
    monitor_->report(
        LogLevel::warning,
        "sharing the file with other processes is slower than it could be: " + error.message);
}

std::shared_ptr<SharedPage> PageFinder::map(bool creates) {
    auto memory = disk_->share(location_, sizeof(SharedPage::Layout), creates);
    if (!memory) warn(memory.error());
    auto page = memory && *memory ? std::make_shared<SharedPage>(*std::move(memory)) : nullptr;
    // The old page is unmapped after the mutex is released.
    std::shared_ptr<SharedPage> old = page;
    const Lock lock{mutex_};
    known_.swap(old);
    return page;
}

}  // namespace streamfile::detail
