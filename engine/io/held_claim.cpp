#include "engine/io/held_claim.hpp"

#include "engine/threads/interruption.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<std::optional<HeldClaim>> HeldClaim::take(File& file, Claim claim, ClaimMode mode,
                                                 Clock& clock, std::chrono::milliseconds timeout) {
    SF_ASSERT(mode != ClaimMode::none);
    constexpr std::chrono::milliseconds pause{2};
    for (const Instant start = clock.now(); !SF_TRY(file.claim(claim, mode));) {
        const Instant now = clock.now();
        if (std::chrono::floor<std::chrono::milliseconds>(now - start) >= timeout)
            return std::nullopt;
        SF_TRY(check_interruption());
        clock.sleep_until(now + pause);
    }
    return HeldClaim{file, claim};
}

}  // namespace streamfile::detail
