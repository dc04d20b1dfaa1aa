#!/usr/bin/env python3
"""Fails if an include points up the layers, or leads from a public header to a private one."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each may include itself and those before it.
LAYERS = ["format", "engine", "runtime", "tools", "bench"]
PUBLIC = {
    f"streamfile/{header.name}": layer
    for layer in LAYERS
    for header in (ROOT / layer / "include/streamfile").glob("*.hpp")
}


def fault(source: Path, included: str) -> str | None:
    layer = source.parts[0]
    target = PUBLIC.get(included, included.split("/")[0])
    if ".." in included:
        return "give its path from the project's root"
    if target not in [*LAYERS, "examples", "tests"]:
        return None
    if included not in PUBLIC and (layer == "examples" or "include" in source.parts):
        return "it is not installed"
    if layer != "examples" and target not in LAYERS[: LAYERS.index(layer) + 1]:
        return f"{layer} lies below {target}"
    return None


def main() -> int:
    faults = 0
    for layer in [*LAYERS, "examples"]:
        for path in sorted((ROOT / layer).rglob("*.[ch]pp")):
            source = path.relative_to(ROOT)
            for included in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M):
                if reason := fault(source, included):
                    print(f"{source} includes {included}: {reason}", file=sys.stderr)
                    faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
