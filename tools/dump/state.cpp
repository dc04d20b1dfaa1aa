#include "format/errors/try.hpp"
#include "format/text/time_text.hpp"
#include "tools/dump/commands.hpp"
#include "tools/lines/record_formatter.hpp"
#include "tools/text/escape.hpp"

namespace streamfile::tools {
namespace {

void append_value_as_text(std::string& out, const NamedValue& found) {
    append_printable(out, found.name, "\\ ");
    if (found.expires) {
        out += " (until ";
        detail::append_timestamp(out, *found.expires);
        out += ')';
    }
    out += " = ";
    append_printable(out, found.value, "\\");
}

void append_value_as_json(std::string& out, const NamedValue& found) {
    const std::size_t start = out.size();
    append_json_bytes(out, "name", found.name);
    // The first field has a brace before it in place of the comma.
    out[start] = '{';
    append_json_bytes(out, "value", found.value);
    out += ",\"expires\":";
    if (found.expires) {
        out += '"';
        detail::append_timestamp(out, *found.expires);
        out += "\"}";
    } else {
        out += "null}";
    }
}

}  // namespace

Result<ExitStatus> run_state(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string prefix;
    bool json = false;
    line.path("FILE", "The stream file", file);
    line.value({"--prefix", "P", "Only the values whose names start with this"}, prefix,
               [](std::string_view text) { return Result<std::string>{text}; });
    line.flag("--json", "Print a line of JSON for each value", json);
    if (const auto status = line.parse()) return *status;

    Cursor<NamedValue> values = SF_TRY(SF_TRY(open_read_only(file)).scan(prefix));
    ExitStatus status = ExitStatus::fine;
    for (std::string text; output.good(); text.clear()) {
        const Result<std::optional<NamedValue>> found = values.next();
        if (!found && found.error().code == ErrorCode::damaged) {
            output.flush();
            note(found.error().message);
            status = ExitStatus::damage;
            continue;
        }
        const std::optional<NamedValue> value = SF_TRY(found);
        if (!value) break;
        (json ? append_value_as_json : append_value_as_text)(text, *value);
        output.write(text += '\n');
    }
    return status;
}

}  // namespace streamfile::tools
