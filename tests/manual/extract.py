#!/usr/bin/env python3
"""Prints the C++ blocks of the manual as one source file.

usage: extract.py ROOT PAGE...

A block of statements becomes a function, which sees the names of stand_ins.hpp. A block that
defines things stands at file scope. A block with a title is a whole program, which follow.py runs.
"""

import re
import sys
from pathlib import Path

BLOCK = re.compile(r"^```cpp\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
DEFINITION = re.compile(r"^(struct |TEST\(|int main\()", re.MULTILINE)


def main(root: Path, pages: list[Path]) -> None:
    for page in [root / "README.md", *(root / "docs").rglob("*.md")]:
        if BLOCK.search(page.read_text()) and page.resolve() not in pages:
            sys.exit(f"{page} has C++ in it: add it to tests/manual/meson.build")

    print('#include "tests/manual/stand_ins.hpp"')
    for page in pages:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start(1)) + 1
            code = f'#line {line} "{page}"\n' + INCLUDE.sub("", block[1])
            print(*INCLUDE.findall(block[1]), sep="\n")
            if not DEFINITION.search(block[1]):
                name = f"{page.stem.lower()}_{line}"
                code = f"namespace manual {{ auto {name}() {{\n{code}}} }}"
            print(code)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(page).resolve() for page in sys.argv[2:]])
