#include "engine/io/held_claim.hpp"

#include "engine/io/polling.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<std::optional<HeldClaim>> HeldClaim::take(File& file, Claim claim, ClaimMode mode,
                                                 Clock& clock, std::chrono::milliseconds timeout) {
    SF_ASSERT(mode != ClaimMode::none);
    if (!SF_TRY(poll_for(clock, timeout, [&] { return file.claim(claim, mode); })))
        return std::nullopt;
    return HeldClaim{file, claim};
}

}  // namespace streamfile::detail
