#include "engine/io/clock.hpp"

#include <thread>

namespace streamfile::detail {
namespace {

class SystemClock final : public Clock {
public:
    [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }
    [[nodiscard]] Timestamp wall() const override { return std::chrono::system_clock::now(); }
    void sleep_until(Instant deadline) override { std::this_thread::sleep_until(deadline); }
};

}  // namespace

std::shared_ptr<Clock> system_clock() {
    return std::make_shared<SystemClock>();
}

}  // namespace streamfile::detail
