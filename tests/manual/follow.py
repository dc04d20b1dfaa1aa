#!/usr/bin/env python3
"""Follows pages of the manual as a reader would, each in an empty folder.

usage: follow.py PAGE...

A block of code with a title is saved under that name. If the title is the path of an example, the
block must be a part of that file instead. The commands of each `console` block are typed into one
Bash, and each must print what the page shows. In that output, `...` stands for any text within a
line, and a time stands for any time. Other blocks are left alone.

What a program prints in the background counts as output of the command that was typed last. A page
must therefore show those lines under the first command that lets the program print them.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
# A command, with the lines that continue it, and then its output.
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
PATIENCE_SECONDS = 300


class Mismatch(Exception):
    """The page says something that is not so."""


def pattern_of(shown: str) -> re.Pattern[str]:
    def literal(text: str) -> str:
        return TIME.join(map(re.escape, re.split(TIME, text)))

    return re.compile(".*".join(map(literal, shown.split("..."))))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Terminal:
    """A Bash that gets one command at a time. Closing it kills all that it has started."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._output = scratch / "output"
        self._done = scratch / "done"
        self._seen = 0
        commands, typed = os.pipe()
        with self._output.open("a") as output:
            self._bash = subprocess.Popen(
                ["bash", f"/dev/fd/{commands}"],
                cwd=folder,
                env=os.environ | {"SOURCE": str(ROOT), "PORT": str(free_port()), "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[commands],
                start_new_session=True,
            )
        os.close(commands)
        self._keyboard = os.fdopen(typed, "w")

    def type(self, command: str, shown: str) -> None:
        self._done.unlink(missing_ok=True)
        print(f"{command}: >'{self._done}'", file=self._keyboard, flush=True)
        self._wait(self._done.exists, command)
        # A program in the background may print the rest after the command has ended.
        self._wait(lambda: self._printed().count("\n") >= shown.count("\n"), command)
        printed = self._printed()
        self._seen += len(printed)
        if not pattern_of(shown).fullmatch(printed):
            raise Mismatch(f"$ {command}The page shows:\n{shown}But it printed:\n{printed}")

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.wait()
        self._keyboard.close()

    def _printed(self) -> str:
        return self._output.read_text(errors="replace")[self._seen :]

    def _wait(self, condition: Callable[[], bool], command: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline or self._bash.poll() is not None:
                raise Mismatch(f"$ {command}It has not got further than:\n{self._printed()}")
            time.sleep(0.01)


def follow(page: Path) -> int:
    """Returns the number of commands that were run."""
    count = 0
    with TemporaryDirectory() as folder, TemporaryDirectory() as scratch:
        terminal = Terminal(Path(folder), Path(scratch))
        try:
            for language, title, text in BLOCK.findall(page.read_text()):
                if title.startswith("examples/"):
                    if text not in (ROOT / title).read_text():
                        raise Mismatch(f"This is not in {title}:\n{text}")
                elif title:
                    Path(folder, title).write_text(text)
                elif language == "console":
                    for command, shown in STEP.findall(text):
                        terminal.type(command, shown)
                        count += 1
        finally:
            terminal.close()
    if count == 0:
        raise Mismatch("The page has no command to run.")
    return count


def main(pages: list[Path]) -> int:
    failures = 0
    for page in pages:
        try:
            print(f"{page}: {follow(page)} commands do what it shows", flush=True)
        except Mismatch as mismatch:
            print(f"FAILED: {page}\n{mismatch}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main([Path(page) for page in sys.argv[1:]]) if sys.argv[1:] else __doc__)
