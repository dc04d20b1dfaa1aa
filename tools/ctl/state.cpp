#include "format/errors/try.hpp"
#include "tools/ctl/commands.hpp"

#include <streamfile/limits.hpp>

#include <cerrno>
#include <cstdio>

namespace streamfile::tools {
namespace {

/// Reads standard input as it is, line ending included.
Result<std::string> read_value() {
    std::string value(limits::value_bytes + 1, '\0');
    value.resize(std::fread(value.data(), 1, value.size(), stdin));
    if (std::ferror(stdin) != 0) return errno_failure(errno, "read standard input");
    if (value.size() <= limits::value_bytes) return value;
    return detail::fail(ErrorCode::limit_exceeded,
                        "standard input has more than {} bytes, which is the limit for a value",
                        limits::value_bytes);
}

}  // namespace

Result<ExitStatus> run_set_state(CommandLine& line, Output& /*output*/) {
    std::filesystem::path file;
    std::optional<std::string> set;
    std::optional<std::string> erased;
    const auto parse_value_name = [](std::string_view text) { return Result<std::string>{text}; };
    line.path("FILE", "The stream file", file);
    line.value({"--set", "NAME", "Set this value to all of standard input"}, set, parse_value_name);
    line.value({"--erase", "NAME", "Erase this value"}, erased, parse_value_name);
    if (const auto status = line.parse()) return *status;
    if (set.has_value() == erased.has_value()) return line.refuse("give either --set or --erase");

    Store store = SF_TRY(open_existing(file));
    if (set) SF_TRY(store.set(*set, SF_TRY(read_value())));
    if (erased) {
        if (!SF_TRY(store.get(*erased)))
            note("the file has no such value: 'ssdump state' lists them");
        SF_TRY(store.erase(*erased));
    }
    SF_TRY(store.close());
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
