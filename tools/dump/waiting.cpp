#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"
#include "tools/dump/commands.hpp"
#include "tools/dump/wait_text.hpp"
#include "tools/lines/record_formatter.hpp"
#include "tools/text/escape.hpp"

namespace streamfile::tools {
namespace {

std::string as_text(const WaitingMessage& message) {
    return fmt::format("{} {} {} {}\n", message.subscription, message.key, message.sequence,
                       describe_wait(message));
}

std::string as_json(const WaitingMessage& message) {
    std::string out = "{\"subscription\":";
    append_json_string(out, message.subscription);
    append_json_bytes(out, "key", message.key);
    out += fmt::format(R"(,"sequence":{},"due":")", message.sequence);
    detail::append_timestamp(out, message.due);
    out += fmt::format(R"(","attempts":{},"reason":"{}")", message.attempts,
                       to_string(message.reason));
    if (message.error.empty()) return out + ",\"error\":null}\n";
    append_json_bytes(out, "error", message.error);
    return out + "}\n";
}

}  // namespace

Result<ExitStatus> run_list_waiting(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::optional<std::string> name;
    bool json = false;
    line.path("FILE", "The stream file", file);
    line.value({"--name", "N", "Only this subscription, as 'ssdump info' lists it"}, name,
               parse_name);
    line.flag("--json", "Print a line of JSON for each message", json);
    if (const auto status = line.parse()) return *status;

    SF_TRY(list_waiting(SF_TRY(open_read_only(file)), name, [&](const WaitingMessage& message) {
        output.write(json ? as_json(message) : as_text(message));
        return output.good();
    }));
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
