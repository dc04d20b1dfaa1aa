"""Checks that every mutex is one that Clang can analyse, and says what it guards."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sources import ROOT, Sources, is_public, report

WRAPPERS = Path("engine/threads/mutex.hpp")

STANDARD_TYPE = r"\bstd::(?:(?:recursive_|shared_)?(?:timed_)?mutex|condition_variable(?:_any)?)\b"
OWN_TYPE = r"\b(?:\w+::)*(?:Recursive)?Mutex\b"
HOLDERS = r"\b(?:array|deque|optional|shared_ptr|unique_ptr|vector)"
GUARDED_BY = re.compile(r"\bSF_GUARDED_BY\(([^;]*?)\)")
COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)


def code_of(text: str) -> str:
    """The text without its comments and literals. Every line keeps its number."""
    return COMMENT_OR_LITERAL.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


def declarations(type_pattern: str, code: str) -> Iterator[re.Match[str]]:
    """Finds the variables and fields that own a value of the type. Group 1 is the name."""
    owner = rf"(?:{type_pattern}|{HOLDERS}<{type_pattern}[^;()>]*>+)"
    return re.finditer(rf"{owner}\s+(\w+)\b(?!\()", code)


def check_file(file: Path, text: str) -> Iterator[str]:
    code = code_of(text)

    def line_of(found: re.Match[str]) -> int:
        return code.count("\n", 0, found.start()) + 1

    def has_comment(found: re.Match[str]) -> bool:
        line_above = ["", *text.split("\n")][line_of(found) - 1]
        return line_above.lstrip().startswith("//")

    # Public headers and examples cannot include the wrappers, which are not installed.
    if file == WRAPPERS or is_public(file) or file.parts[0] == "examples":
        for found in declarations(STANDARD_TYPE, code):
            if not has_comment(found):
                yield f"{file}:{line_of(found)}: say what {found[1]} is for, in a comment above it"
    else:
        for found in re.finditer(STANDARD_TYPE, code):
            yield f"{file}:{line_of(found)}: replace {found[0]} by its wrapper from {WRAPPERS}"

    guards = {name for mutex in GUARDED_BY.findall(code) for name in re.findall(r"\w+", mutex)}
    for found in declarations(OWN_TYPE, code):
        if found[1] not in guards and not has_comment(found):
            yield (
                f"{file}:{line_of(found)}: mark what {found[1]} guards with SF_GUARDED_BY, "
                "or say what it serialises in a comment above it"
            )


def check(sources: Sources) -> list[str]:
    return [
        fault
        for file, text in sources.texts.items()
        if not file.is_relative_to("tests/compatibility")
        for fault in check_file(file, text)
    ]


if __name__ == "__main__":
    sys.exit(report(check(Sources(ROOT))))
