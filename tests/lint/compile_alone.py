"""Checks that every .cpp and .hpp file compiles by itself, with warnings as errors.

A unity build hides a missing include whenever an earlier source of the group has it. This check
takes each file's flags from a build that was configured for Clang. It saves time in three ways:

- A source that is alone in its group is skipped, because clang-tidy compiles it just so.
- A header is skipped if it is the first include of a source, which then checks it.
- A header that many files need is precompiled. It is given only to files that include it anyway,
  so it provides nothing that they lack.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sources import INCLUDE, ROOT, Sources, report

# tests/packaging/run compiles this file, and expects errors.
NOT_BUILT = [Path("tests/packaging/mistakes.cpp")]
# A build without Google's client has no target for most of the files that match these.
NEED_PUBSUB = [
    "runtime/pubsub/",
    "opentelemetry",
    "examples/outbox/",
    "examples/payments/",
    "tests/compatibility/1.0/api/pubsub_test.cpp",
]
# A file gets the first of these that it includes, so the most costly come first.
PRECOMPILED = [
    Path("tests/support/runtime_fixture.hpp"),
    Path("tests/support/engine_fixture.hpp"),
    Path("tests/support/tool_fixture.hpp"),
    Path("tests/compatibility/1.0/api/vocabulary.hpp"),
    Path("runtime/broker/connection.hpp"),
    Path("engine/log/log.hpp"),
    Path("engine/io/disk.hpp"),
    Path("format/errors/try.hpp"),
    Path("format/include/streamfile/error.hpp"),
]
# Precompiling a header takes about as long as compiling it twice.
MIN_USERS_TO_PRECOMPILE = 3

Command = tuple[str, ...]


@dataclass(frozen=True)
class Job:
    file: Path
    # The compiler and its flags.
    command: Command
    precompiled: Path | None = None


def without_files(command_line: str) -> Command:
    """Removes the input and the outputs from a compiler's command line."""
    kept = []
    words = iter(shlex.split(command_line))
    for word in words:
        if word in ("-c", "-o", "-MQ", "-MF"):
            next(words)
        elif word != "-MD":
            kept.append(word)
    return tuple(kept)


def read_build(sources: Sources, build: Path) -> tuple[dict[Path, Command], set[Path]]:
    """Returns the command of each file that a target builds, and the sources built alone."""
    commands: dict[Path, Command] = {}
    alone: set[Path] = set()

    def members(path: Path) -> list[Path]:
        """The project's files that the compiler reads when it is given `path`."""
        if not path.is_relative_to(build):
            return [path.relative_to(sources.root)] if path.is_relative_to(sources.root) else []
        # This is a unity file or another generated source.
        included = ((sources.root / name).resolve() for name in INCLUDE.findall(path.read_text()))
        return [member for child in included if child.is_file() for member in members(child)]

    for entry in json.loads((build / "compile_commands.json").read_text()):
        group = members(Path(entry["directory"], entry["file"]).resolve())
        for file in group:
            commands.setdefault(file, without_files(entry["command"]))
        if len(group) == 1 and group[0].suffix == ".cpp":
            alone.add(group[0])

    # A header gets the command of a source that includes it, if possible one in its own folder.
    reached = {file: sources.reached_from(file) for file in commands if file in sources.texts}
    for own_folder_only in (True, False):
        for file, headers in reached.items():
            for header in headers:
                if header.parent == file.parent or not own_folder_only:
                    commands.setdefault(header, commands[file])
    return commands, alone


def first_include(sources: Sources, file: Path) -> Path | None:
    found = INCLUDE.search(sources.texts[file])
    return sources.resolve(file, found[1]) if found else None


def plan(sources: Sources, commands: dict[Path, Command], alone: set[Path]) -> list[Job]:
    """Chooses the files to compile, and the precompiled header of each."""
    built = [file for file in sources.texts if file in commands]
    first = {file: first_include(sources, file) for file in built if file.suffix == ".cpp"}
    skipped = alone | set(first.values())

    jobs = []
    # The headers for which a source has been found that reads nothing else before them.
    checked = {first[file] for file in alone}
    for file in built:
        if file in skipped:
            continue
        usable = sources.reached_from(file)
        if (header := first.get(file)) and header not in checked:
            # A precompiled header comes first, so it must be one that `header` includes too.
            usable = {header, *sources.reached_from(header)}
            checked.add(header)
        jobs.append(Job(file, commands[file], next((h for h in PRECOMPILED if h in usable), None)))

    users = Counter((job.command, job.precompiled) for job in jobs)
    return [
        job
        if users[job.command, job.precompiled] >= MIN_USERS_TO_PRECOMPILE
        else replace(job, precompiled=None)
        for job in jobs
    ]


def run(sources: Sources, build: Path, jobs: list[Job], threads: int) -> Iterator[str]:
    def compile_file(job: Job, *flags: str) -> str | None:
        """Returns the compiler's complaints, or None if the file compiles."""
        language = "c++" if job.file.suffix == ".cpp" else "c++-header"
        command = [*job.command, "-Werror", *flags, "-x", language, str(sources.root / job.file)]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            return None
        return f"{job.file} does not compile by itself:\n{result.stderr}"

    with TemporaryDirectory() as scratch, ThreadPoolExecutor(threads) as pool:
        headers = {Job(job.precompiled, job.command) for job in jobs if job.precompiled}
        outputs = {header: f"{scratch}/{number}.pch" for number, header in enumerate(headers)}

        def precompile(header: Job) -> str | None:
            return compile_file(header, "-fpch-instantiate-templates", "-o", outputs[header])

        def check_syntax(job: Job) -> str | None:
            if job.precompiled is None:
                return compile_file(job, "-fsyntax-only")
            output = outputs[Job(job.precompiled, job.command)]
            return compile_file(job, "-fsyntax-only", "-include-pch", output)

        faults = list(filter(None, pool.map(precompile, outputs)))
        yield from faults or filter(None, pool.map(check_syntax, jobs))


def check(sources: Sources, build: Path, threads: int, has_pubsub: bool = True) -> Iterator[str]:
    commands, alone = read_build(sources, build)
    left_out = []
    for file in sources.texts:
        if file in commands or file in NOT_BUILT:
            continue
        if not has_pubsub and any(part in str(file) for part in NEED_PUBSUB):
            left_out.append(file)
        else:
            yield f"{file} is not built: add it to a meson.build, include it, or remove it"
    if left_out:
        print(f"Not compiled, for lack of Google's client: {len(left_out)} files", file=sys.stderr)
    yield from run(sources, build, plan(sources, commands, alone), threads)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compiles every C++ file by itself.")
    parser.add_argument("build", type=Path, help="a build folder that is configured for Clang")
    parser.add_argument("--jobs", type=int, default=1, help="how many files to compile at once")
    parser.add_argument("--without-pubsub", action="store_true", help="if -Dpubsub is off there")
    options = parser.parse_args()
    build = options.build.resolve()
    return report(check(Sources(ROOT), build, options.jobs, not options.without_pubsub))


if __name__ == "__main__":
    sys.exit(main())
