#pragma once

#include <string>

namespace streamfile::tools {

/// Returns a signal's name, such as `SIGTERM`, or text such as `signal 40` if it has none.
std::string signal_name(int number);

}  // namespace streamfile::tools
