#pragma once

#include <cstdint>
#include <stop_token>
#include <string_view>

namespace webhooks {

/// Posts `body` to a server on this host, and returns the status of its answer. It throws if there
/// is none, which is also how it gives up once `stop` is signalled. A real service would use an
/// HTTP library here.
int http_post(std::uint16_t port, std::string_view path, std::string_view message_id,
              std::string_view body, const std::stop_token& stop);

}  // namespace webhooks
