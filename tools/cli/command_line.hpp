#pragma once

#include "tools/cli/exit_status.hpp"
#include "tools/cli/output.hpp"

#include <streamfile/error.hpp>
#include <streamfile/headers.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace CLI {
class App;
}

namespace streamfile::tools {

/// The arguments of one command. The command declares its options, each with a variable to fill,
/// and then calls `parse`. The CLI11 library is slow to compile, so only command_line.cpp includes
/// it.
class CommandLine {
public:
    struct Help {
        /// The command as the user types it, such as `ssdump cat`.
        std::string command;
        std::string summary;
        std::string footer;
    };

    /// How an option appears in the help: `{"--from", "SEQ", "Start at this sequence"}`.
    struct Option {
        std::string names;
        std::string value;
        std::string help;
    };

    enum class Occurs : std::uint8_t { at_most_once, once, any_number };

    using Take = std::function<Result<void>(std::string_view)>;

    CommandLine(const Help& help, std::vector<std::string> arguments, Output& output);
    ~CommandLine();

    /// Declares an option, and has `parse` call `take` with each of its values. An error from
    /// `take` is reported as wrong usage. A name with no dash declares a positional argument.
    void option(const Option& option, Occurs occurs, Take take);

    void flag(const std::string& names, const std::string& help, bool& target);

    void path(const std::string& name, const std::string& help, std::filesystem::path& target,
              Occurs occurs = Occurs::once);

    /// Stores all arguments after the first `--` in `target`, unparsed. They are another program's
    /// command line. Call this after declaring the other positional arguments.
    void rest(const std::string& name, const std::string& help, std::vector<std::string>& target);

    /// Declares an option with a value. `convert` turns its text into a `Result`, whose value is
    /// assigned to `target`.
    template <class T, class Convert>
    void value(const Option& described, T& target, Convert convert,
               Occurs occurs = Occurs::at_most_once) {
        option(described, occurs, [&target, convert](std::string_view text) {
            return convert(text).map([&](auto converted) { target = std::move(converted); });
        });
    }

    template <class T>
    void choice(const std::string& names, const std::string& help, T& target,
                const std::vector<std::pair<std::string_view, T>>& choices) {
        std::vector<std::string_view> words;
        for (const auto& entry : choices) words.push_back(entry.first);
        choose(names, help, words,
               [&target, choices](std::size_t index) { target = choices[index].second; });
    }

    /// Parses the arguments. If it has printed the help or an error, it returns the status that the
    /// command must end with. Otherwise it returns nothing.
    [[nodiscard]] std::optional<ExitStatus> parse();

    /// Prints `reason` and a hint about `--help`, and returns `ExitStatus::wrong_usage`.
    [[nodiscard]] ExitStatus refuse(std::string_view reason) const;

private:
    void choose(const std::string& names, const std::string& help,
                const std::vector<std::string_view>& words, std::function<void(std::size_t)> take);

    std::unique_ptr<CLI::App> app_;
    std::vector<std::string> arguments_;
    Output& output_;
};

/// Checks and returns an argument that names a key.
Result<std::string> parse_key(std::string_view text);
/// Checks and returns an argument that is a key, or a pattern of keys.
Result<std::string> parse_pattern(std::string_view text);
/// Checks and returns an argument that names a subscription.
Result<std::string> parse_name(std::string_view text);
/// Checks and returns an argument that is a partition key.
Result<std::string> parse_partition_key(std::string_view text);
/// Checks an argument of the form `NAME=VALUE`, and adds it to `headers`.
Result<void> add_header(Headers& headers, std::string_view argument);

}  // namespace streamfile::tools
