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
    "rocksdb": "RocksDB",
    "sqlite": "SQLite",
    "lmdb": "LMDB",
    "raw": "raw",
}
PEERS = ("rocksdb", "sqlite", "lmdb")
BEST_PEER = "best peer"

# For each work, what streamfile is held against, and the ratio to reach. A rate must be at least
# that, and a cost at most. With nothing to hold it against, the bound is the figure itself.
TARGETS: dict[str, list[tuple[str | None, float]]] = {
    "append-bulk": [(BEST_PEER, 4), ("raw", 0.6)],
    "append-large": [("raw", 0.85)],
    "append-written": [(BEST_PEER, 2.5)],
    "append-durable": [(BEST_PEER, 1.5)],
    "append-durable-16": [(BEST_PEER, 4)],
    "scan-warm": [("lmdb", 1), ("sqlite", 4)],
    "scan-cold": [("raw", 0.8)],
    "deliver-raw": [("scan-warm", 0.4)],
    "deliver-json": [("raw", 0.7)],
    "tail-latency": [("raw", 2)],
    "tail-latency p99": [("raw", 2)],
    "tail-latency-spin": [("raw", 3)],
    "timers": [("raw", 3)],
    "space-bulk": [(None, 8)],
    "space-lone": [(None, 80)],
    "zstd-speed": [("raw", 0.5)],
    "zstd-size": [("raw", 1.15)],
}


def results(path: str) -> list[Row]:
    return list(json.loads(Path(path).read_text(encoding="utf-8"))["results"])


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


def judge(works: Works, work: str, against: str | None, bound: float) -> str:
    unit, figures = works[work]
    if against is None:
        other = 1.0
    elif against == BEST_PEER:
        other = max(figures[peer] for peer in PEERS)
    elif against in works:
        other = works[against][1]["streamfile"]
    else:
        other = figures[against]
    ratio = figures["streamfile"] / other
    verdict = "met" if (ratio >= bound if is_rate(unit) else ratio <= bound) else "**missed**"
    reached = f"{ratio:.2f}x {SYSTEMS.get(against, against)}, " if against else ""
    return f"{reached}{verdict} ({bound:g}{'x' if against else ''})"


def print_comparison(works: Works) -> None:
    print_table(
        ["work", "unit", *SYSTEMS.values(), "against the target"],
        [
            [work, unit]
            + [figure(figures[system]) if system in figures else "" for system in SYSTEMS]
            + ["; ".join(judge(works, work, *target) for target in TARGETS.get(work, []))]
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
        ["work", "unit", *settings],
        [[*name, *(figures[setting] for setting in settings)] for name, figures in table.items()],
    )
    print_table(
        ["work", "unit", "setting", "system", "figure"],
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
    chart, panels = plt.subplots(len(shown), figsize=(7, 1.15 * len(shown)), layout="constrained")
    for panel, (work, (unit, figures)) in zip(panels, shown.items(), strict=True):
        colours = [{"streamfile": "#1f6feb", "raw": "#d0d7de"}.get(s, "#6e7781") for s in SYSTEMS]
        panel.barh(list(SYSTEMS.values()), [figures[s] for s in SYSTEMS], color=colours)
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
