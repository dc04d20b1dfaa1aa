#pragma once

#include <streamfile/operations.hpp>

#include "runtime/persistence/wait.hpp"

#include <functional>

namespace streamfile::detail {

using WaitFilter = std::function<Result<bool>(std::string_view key, const Wait&)>;

/// Does `cancel_waiting`, but only for the selected messages that pass the filter. One that a
/// handler has at the moment is cancelled too. If the handler then asks for a retry, only a retry
/// as a copy still happens.
Result<std::uint64_t> cancel_waiting_if(Store& store, std::string_view subscription,
                                        const WaitSelection& selection, const WaitFilter& filter);

}  // namespace streamfile::detail
