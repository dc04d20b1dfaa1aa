"""The project's C++ files, and what each of them includes."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Each layer may include itself and the layers before it.
LAYERS = ["format", "engine", "runtime", "bindings", "tools", "bench"]
TOP_FOLDERS = [*LAYERS, "examples", "tests"]
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.+?)[">]', re.MULTILINE)


def is_public(file: Path) -> bool:
    """Whether the file is a header that is installed."""
    return file.parts[-3:-1] == ("include", "streamfile")


class Sources:
    """The .cpp and .hpp files under `root`. All paths are relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        found = (path for top in TOP_FOLDERS for path in (root / top).rglob("*.[ch]pp"))
        self.texts = {path.relative_to(root): path.read_text("utf-8") for path in sorted(found)}
        self.public = {f"streamfile/{file.name}": file for file in self.texts if is_public(file)}
        self.includes = {
            file: [header for name in INCLUDE.findall(text) if (header := self.resolve(file, name))]
            for file, text in self.texts.items()
        }

    def resolve(self, file: Path, name: str) -> Path | None:
        """The file that an include of `name` in `file` means, or None if it is not ours."""
        for candidate in (Path(os.path.normpath(file.parent / name)), Path(name)):
            if candidate in self.texts:
                return candidate
        return self.public.get(name)

    def reached_from(self, file: Path) -> set[Path]:
        """The project's headers that `file` includes, directly or through others."""
        reached: set[Path] = set()
        waiting = [file]
        while waiting:
            new = set(self.includes[waiting.pop()]) - reached
            reached |= new
            waiting += new
        return reached


def report(faults: Iterable[str]) -> int:
    """Prints the faults, and returns the exit status."""
    status = 0
    for fault in faults:
        print(fault, file=sys.stderr)
        status = 1
    return status
