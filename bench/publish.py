"""Turns ssbench's JSON into the tables and the chart of docs/performance.md.

usage: publish.py COMPARE.json GROWTH.json CHART.svg
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

# One result of ssbench, as its JSON has it.
Row = dict[str, Any]
# For each work, its unit and the figure of each system.
Works = dict[str, tuple[str, dict[str, float]]]

SYSTEMS = {
    "streamfile": "streamfile",
    "mapped": "mapped",
    "rocksdb": "RocksDB",
    "sqlite": "SQLite",
    "lmdb": "LMDB",
    "raw": "raw",
}
PEERS = ("rocksdb", "sqlite", "lmdb")
BEST_PEER = "best peer"

# Each target names a work, the mode of streamfile, what that is held against, and the ratio to
# reach. A rate must be at least that, and a cost at most. With nothing to hold it against, the
# bound is the figure itself. Another work stands for its first figure.
TARGETS: list[tuple[str, str, str | None, float]] = [
    ("append-bulk", "streamfile", "raw", 0.8),
    ("append-large", "streamfile", "raw", 0.9),
    ("append-written", "streamfile", "raw", 0.7),
    ("append-written", "mapped", BEST_PEER, 5),
    ("append-durable", "streamfile", "raw", 0.9),
    ("append-durable-16", "streamfile", BEST_PEER, 2),
    ("scan-warm", "streamfile", "lmdb", 1),
    ("scan-warm", "mapped", "hash-warm", 0.7),
    ("scan-cold", "streamfile", "raw", 0.8),
    ("scan-lone", "streamfile", "lmdb", 0.7),
    ("deliver-raw", "streamfile", "scan-warm", 0.4),
    ("deliver-json", "streamfile", "raw", 0.7),
    ("tail-latency", "streamfile", "raw", 2),
    ("tail-latency p99", "streamfile", "raw", 2),
    ("tail-latency-spin", "streamfile", "raw", 3),
    ("reader-spin", "streamfile", "raw", 2.5),
    ("reader-spin", "mapped", "raw", 0.6),
    ("reader-spin p99", "mapped", "raw", 1),
    ("timers", "streamfile", "raw", 3),
    ("space-bulk", "streamfile", None, 8),
    ("space-lone", "streamfile", None, 40),
    ("zstd-speed", "streamfile", "raw", 0.5),
    ("zstd-size", "streamfile", "raw", 1.15),
]


def results(path: str) -> list[Row]:
    """Returns each system's best method at each work. Mapped mode counts as a system."""
    report = json.loads(Path(path).read_text(encoding="utf-8"))
    rows = report["results"] + [r for r in report["slower_methods"] if r["system"] == "streamfile"]
    return [row | {"system": "mapped"} if "mapped" in row["method"] else row for row in rows]


def by_work(rows: list[Row]) -> Works:
    """Groups the rows by work. A p99 counts as a work of its own."""
    works: Works = {}
    for row in rows:
        for suffix, field in (("", "median"), (" p99", "p99")):
            if field in row:
                _, figures = works.setdefault(row["work"] + suffix, (row["unit"], {}))
                figures[row["system"]] = row[field]
    return works


def is_rate(unit: str) -> bool:
    return unit.endswith("/s")


def figure(value: float) -> str:
    """Rounds to three significant digits. Two runs agree on fewer than that."""
    return f"{float(f'{value:.3g}'):,.10g}"


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for cells in [head, ["---"] * len(head), *rows]:
        print("|", " | ".join(cells), "|")
    print()


def judge(works: Works, work: str, mode: str, against: str | None, bound: float) -> str:
    unit, figures = works[work]
    if against is None:
        other = 1.0
    elif against == BEST_PEER:
        other = max(figures[peer] for peer in PEERS)
    elif against in works:
        others = works[against][1]
        other = next(others[system] for system in SYSTEMS if system in others)
    else:
        other = figures[against]
    ratio = figures[mode] / other
    verdict = "met" if (ratio >= bound if is_rate(unit) else ratio <= bound) else "**missed**"
    reached = f"{ratio:.2f}x {SYSTEMS.get(against, against)}, " if against else ""
    whose = "mapped " if mode == "mapped" else ""
    return f"{whose}{reached}{verdict} ({bound:g}{'x' if against else ''})"


def print_comparison(works: Works) -> None:
    print_table(
        ["Benchmark", "Unit", *SYSTEMS.values(), "Against the target"],
        [
            [work, unit]
            + [figure(figures[system]) if system in figures else "" for system in SYSTEMS]
            + ["; ".join(judge(works, *target) for target in TARGETS if target[0] == work)]
            for work, (unit, figures) in works.items()
        ],
    )


def print_growth(all_rows: list[Row]) -> None:
    """Prints a table of the works that share the first one's settings, and a list of the others."""
    shared = {row["setting"] for row in all_rows if row["work"] == all_rows[0]["work"]}
    rows = [row for row in all_rows if row["setting"] in shared]
    table: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        table.setdefault((row["work"], row["unit"]), {})[row["setting"]] = figure(row["median"])
    settings = list(dict.fromkeys(row["setting"] for row in rows))
    print_table(
        ["Benchmark", "Unit", *settings],
        [[*name, *(figures[setting] for setting in settings)] for name, figures in table.items()],
    )
    print_table(
        ["Benchmark", "Unit", "Setting", "System", "Figure"],
        [
            [row["work"], row["unit"], row["setting"], row["system"], figure(row["median"])]
            for row in all_rows
            if row["setting"] not in shared
        ],
    )


def draw(works: Works, path: str) -> None:
    """Draws the chart, with a panel for each rate that was also measured for the peers."""
    shown = {
        work: (unit, figures)
        for work, (unit, figures) in works.items()
        if is_rate(unit) and PEERS[0] in figures
    }
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "streamfile", "font.size": 9})
    colours = {"streamfile": "#1f6feb", "mapped": "#79c0ff", "raw": "#d0d7de"}
    chart, panels = plt.subplots(len(shown), figsize=(7, 1.25 * len(shown)), layout="constrained")
    for panel, (work, (unit, figures)) in zip(panels, shown.items(), strict=True):
        systems = [system for system in SYSTEMS if system in figures]
        panel.barh(
            [SYSTEMS[system] for system in systems],
            [figures[system] for system in systems],
            color=[colours.get(system, "#6e7781") for system in systems],
        )
        panel.set_title(f"{work}, {unit}", loc="left")
        panel.invert_yaxis()
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.spines[["top", "right"]].set_visible(False)
    chart.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    compared = by_work(results(sys.argv[1]))
    print_comparison(compared)
    print_growth(results(sys.argv[2]))
    draw(compared, sys.argv[3])
