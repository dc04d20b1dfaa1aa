#include "tools/ctl/arguments.hpp"
#include "tools/ctl/commands.hpp"
#include "tools/text/quantity.hpp"

namespace streamfile::tools {

Result<ExitStatus> run_change_waiting(CommandLine& line, Output& output) {
    std::filesystem::path file;
    std::string name;
    WaitSelection selection;
    bool hurries = false;
    bool cancels = false;
    declare_subscription(line, file, name);
    line.value({"--key", "K", "Only the messages of this key"}, selection.key, parse_key);
    line.option({"--sequence", "LIST", "Only these, as in 3,10-20,50-; may be repeated"},
                CommandLine::Occurs::any_number,
                [&](std::string_view text) { return add_ranges(selection.sequences, text); });
    line.flag("--now", "Make them due now", hurries);
    line.flag("--cancel", "Drop them, with no dead letter", cancels);
    if (const auto status = line.parse()) return *status;
    if (hurries == cancels) return line.refuse("give either --now or --cancel");

    Store store = SF_TRY(open_existing(file));
    const std::uint64_t count =
        SF_TRY((hurries ? hurry_waiting : cancel_waiting)(store, name, selection));
    output.write(fmt::format("{} {} of {}\n", hurries ? "hurried" : "cancelled",
                             counted(count, "waiting message"), name));
    SF_TRY(store.close());
    return ExitStatus::fine;
}

}  // namespace streamfile::tools
