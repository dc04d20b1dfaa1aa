"""Checks that includes follow the layers and form no cycle, and that tests/ mirrors the sources."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from sources import INCLUDE, LAYERS, ROOT, TOP_FOLDERS, Sources, is_public, report

MIRRORED = ["format", "engine", "runtime", "bindings", "tools"]


def layer_fault(sources: Sources, file: Path, name: str) -> str | None:
    """Why `file` may not include `name`, or None if it may."""
    layer = file.parts[0]
    target = sources.public.get(name, Path(name)).parts[0]
    if ".." in name:
        return "give its path from the project's root"
    if target not in TOP_FOLDERS:
        return None
    if name not in sources.public and (layer == "examples" or is_public(file)):
        return "it is not installed"
    if layer != "examples" and target not in LAYERS[: LAYERS.index(layer) + 1]:
        return f"{layer} lies below {target}"
    return None


def check_layers(sources: Sources) -> Iterator[str]:
    for file, text in sources.texts.items():
        if file.parts[0] == "tests":
            continue
        for name in INCLUDE.findall(text):
            if reason := layer_fault(sources, file, name):
                yield f"{file} includes {name}: {reason}"


def check_cycles(sources: Sources) -> Iterator[str]:
    # For each folder, the other folders that it includes, with one such include as an example.
    uses: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file, headers in sources.includes.items():
        for header in headers:
            if header.parent != file.parent:
                uses[file.parent].setdefault(header.parent, f"{file} includes {header}")
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            # graphlib lists each folder before the one that includes it.
            cycle: list[Path] = error.args[1][::-1]
        steps = [f"  {uses[user][used]}" for user, used in pairwise(cycle)]
        yield "\n".join([f"folders include each other: {' -> '.join(map(str, cycle))}", *steps])
        # Without this step of the cycle, the next round finds any other cycle.
        del uses[cycle[0]][cycle[1]]


def check_mirror(sources: Sources) -> Iterator[str]:
    tests = sources.root / "tests"
    for layer in MIRRORED:
        # Git leaves empty folders behind, so only folders with files count.
        folders = {path.parent for path in (tests / layer).rglob("*") if path.is_file()}
        for folder in sorted(folder.relative_to(tests) for folder in folders):
            if not (sources.root / folder).is_dir():
                yield f"tests/{folder} mirrors nothing: there is no folder {folder}"


def check(sources: Sources) -> list[str]:
    return [*check_layers(sources), *check_cycles(sources), *check_mirror(sources)]


if __name__ == "__main__":
    sys.exit(report(check(Sources(ROOT))))
