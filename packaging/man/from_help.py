#!/usr/bin/env python3
"""Prints the man page of a tool, made of its --help and that of each of its commands."""

import re
import subprocess
import sys
from pathlib import Path

TOOLS = ["ssdump", "ssctl", "ssbench"]
# Where the description of an argument starts, in the help.
COLUMN = 32


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def text(words: str) -> str:
    """The words as roff shows them unchanged, so that a command can be pasted."""
    for character, escape in [("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq")]:
        words = words.replace(character, escape)
    return r"\&" + words


def section(help_text: str, title: str) -> list[str]:
    """The indented lines under the heading that starts with `title`."""
    found = re.search(rf"^{title}.*:\n((?:  .*\n)+)", help_text, re.MULTILINE)
    return found[1].splitlines() if found else []


def examples(help_text: str) -> list[str]:
    return [".EX", *(text(line.strip()) for line in section(help_text, "Example")), ".EE"]


def describe_command(help_text: str) -> list[str]:
    summary, usage = help_text.splitlines()[:2]
    page = [f'.SS "{text(usage.removeprefix("Usage: "))}"', text(summary) + "."]
    for line in section(help_text, "Positionals") + section(help_text, "Options"):
        # A long argument has its line to itself.
        is_long = line[COLUMN - 1 : COLUMN].strip() != ""
        argument, description = (line, "") if is_long else (line[:COLUMN], line[COLUMN:])
        if argument.strip():
            page += [".TP", rf"\fB{text(argument.strip())}\fR"]
        if description:
            page.append(text(description))
    return [*page, ".PP", *examples(help_text)]


def main(tool: str) -> None:
    name = Path(tool).name
    help_text = output_of(tool, "--help")
    version = output_of(tool, "--version").split()[1]
    lines = help_text.splitlines()
    commands = section(help_text, "Commands")

    page = [f'.TH {name.upper()} 1 "" "streamfile {version}" "User Commands"', ".nh", ".ad l"]
    page += [".SH NAME", rf"{name} \- {lines[0][0].lower()}{lines[0][1:]}"]
    page += [".SH SYNOPSIS", rf"\fB{name}\fR \fICOMMAND\fR [\fIARGUMENT\fR]..."]
    for word, summary in (line.split(maxsplit=1) for line in commands):
        page += [".TP 14", rf"\fB{word}\fR", text(summary)]
    page.append(".SH COMMANDS")
    for line in commands:
        page += describe_command(output_of(tool, line.split()[0], "--help"))
    page += [".SH EXIT STATUS", text(lines[-1].removeprefix("Exit status: ")) + "."]
    page += [".SH SEE ALSO", ", ".join(rf"\fB{other}\fR(1)" for other in TOOLS if other != name)]
    print("\n".join(page))


if __name__ == "__main__":
    main(sys.argv[1])
