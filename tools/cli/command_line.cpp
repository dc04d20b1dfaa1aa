#include "tools/cli/command_line.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/pattern.hpp"
#include "tools/cli/diagnostics.hpp"

#include <streamfile/batch.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <algorithm>

namespace streamfile::tools {

CommandLine::CommandLine(const Help& help, std::vector<std::string> arguments, Output& output)
    : app_(std::make_unique<CLI::App>(help.summary, help.command)),
      arguments_(std::move(arguments)),
      output_(output) {
    app_->footer(help.footer);
    app_->get_formatter()->column_width(32);
    app_->get_formatter()->label("REQUIRED", "");
}

CommandLine::~CommandLine() = default;

void CommandLine::option(const Option& option, Occurs occurs, Take take) {
    const auto take_all = [take = std::move(take), names = option.names](const auto& values) {
        for (const std::string& value : values) {
            if (const auto taken = take(value); !taken) {
                throw CLI::ValidationError(names, taken.error().message);
            }
        }
        return true;
    };
    CLI::Option* added = app_->add_option(option.names, CLI::callback_t{take_all}, option.help);
    added->type_name(option.value)->required(occurs == Occurs::once);
    if (occurs == Occurs::any_number) added->take_all();
}

void CommandLine::flag(const std::string& names, const std::string& help, bool& target) {
    app_->add_flag_callback(names, [&target] { target = true; }, help);
}

void CommandLine::path(const std::string& name, const std::string& help,
                       std::filesystem::path& target, Occurs occurs) {
    option({name, "", help}, occurs, [&target](std::string_view text) -> Result<void> {
        if (text.empty()) return detail::fail(ErrorCode::invalid_argument, "the path is empty");
        target = text;
        return {};
    });
}

void CommandLine::rest(const std::string& name, const std::string& help,
                       std::vector<std::string>& target) {
    if (const auto dashes = std::ranges::find(arguments_, "--"); dashes != arguments_.end()) {
        target.assign(dashes + 1, arguments_.end());
        arguments_.erase(dashes, arguments_.end());
    }
    option({name, "", help}, Occurs::at_most_once, [](std::string_view text) -> Result<void> {
        return detail::fail(ErrorCode::invalid_argument, "put -- before {}", detail::quoted(text));
    });
}

void CommandLine::choose(const std::string& names, const std::string& help,
                         const std::vector<std::string_view>& words,
                         std::function<void(std::size_t)> take) {
    option({names, fmt::format("{}", fmt::join(words, "|")), help}, Occurs::at_most_once,
           [words, take = std::move(take)](std::string_view text) -> Result<void> {
               const auto word = std::ranges::find(words, text);
               if (word == words.end()) {
                   return detail::fail(ErrorCode::invalid_argument, "{} is not one of {}",
                                       detail::quoted(text), fmt::join(words, ", "));
               }
               take(word - words.begin());
               return {};
           });
}

std::optional<ExitStatus> CommandLine::parse() {
    try {
        app_->parse(std::vector<std::string>{arguments_.rbegin(), arguments_.rend()});
        return std::nullopt;
    } catch (const CLI::CallForHelp&) {
        output_.write(app_->help());
        return ExitStatus::fine;
    } catch (const CLI::ParseError& error) {
        return refuse(error.what());
    }
}

ExitStatus CommandLine::refuse(std::string_view reason) const {
    note(reason);
    note(fmt::format("see '{} --help'", app_->get_name()));
    return ExitStatus::wrong_usage;
}

Result<std::string> parse_key(std::string_view text) {
    SF_TRY(detail::check_name("key", text));
    return std::string{text};
}

Result<std::string> parse_pattern(std::string_view text) {
    if (text.find('*') == text.npos) return parse_key(text);
    return detail::Pattern::parse(text).map([&](const auto&) { return std::string{text}; });
}

Result<std::string> parse_name(std::string_view text) {
    SF_TRY(detail::check_subscription_name(text));
    return std::string{text};
}

Result<std::string> parse_partition_key(std::string_view text) {
    SF_TRY(check_record({.key = "any", .partition_key = text}));
    return std::string{text};
}

Result<void> add_header(Headers& headers, std::string_view argument) {
    const std::size_t equals = argument.find('=');
    if (equals == 0 || equals == argument.npos) {
        return detail::fail(ErrorCode::invalid_argument, "{} is not NAME=VALUE",
                            detail::quoted(argument));
    }
    headers.add(argument.substr(0, equals), argument.substr(equals + 1));
    return check_record({.key = "any", .headers = headers});
}

}  // namespace streamfile::tools
