"""Compares the Python package with huey on SQLite. docs/performance.md has the method.

usage: beside_huey.py DIRECTORY
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import streamfile as sf
from huey import SqliteHuey

PAYLOAD = bytes(range(256))
RUNS = 5
# Each run takes some tenths of a second.
HUEY_JOBS = 10_000
STREAMFILE_JOBS = 300_000
SYNCED_JOBS = 2_000
ASYNC_JOBS = 20_000

Rates = dict[str, float]


def rate(count: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return count / (time.perf_counter() - start)


def check(done: int, count: int) -> None:
    if done != count:
        sys.exit(f"{done} jobs have run, and not {count}")


def run_huey(folder: Path, count: int, is_synced: bool) -> Rates:
    queue = SqliteHuey(filename=str(folder / "huey.db"), fsync=is_synced, results=False)
    done = 0

    def handle(payload: bytes) -> None:
        nonlocal done
        done += payload == PAYLOAD

    job = queue.task()(handle)

    def enqueue() -> None:
        for _ in range(count):
            job(PAYLOAD)

    def work() -> None:
        # This is the loop of huey's worker, without the consumer around it.
        while (task := queue.dequeue()) is not None:
            queue.execute(task)

    rates = {"enqueues": rate(count, enqueue)}
    if not is_synced:
        rates["jobs"] = rate(count, work)
        check(done, count)
    queue.storage.close()
    return rates


def enqueue_in_streamfile(
    path: Path, count: int, is_synced: bool, is_mapped: bool = False
) -> float:
    def enqueue() -> None:
        with sf.Store(
            path, durability="durable" if is_synced else "written", mapped=is_mapped
        ) as store:
            for _ in range(count):
                store.append("jobs", PAYLOAD)

    return rate(count, enqueue)


def work_in_streamfile(path: Path, count: int, is_async: bool) -> float:
    app = sf.App("async" if is_async else "bench")
    done = 0

    def handle(payload: bytes) -> None:
        nonlocal done
        done += payload == PAYLOAD

    async def handle_async(payload: bytes) -> None:
        handle(payload)

    file = app.file(path, until="idle", durability="written")
    file.subscribe("jobs", start_at=-count)(handle_async if is_async else handle)
    jobs = rate(count, (lambda: asyncio.run(app.run_async())) if is_async else app.run)
    check(done, count)
    return jobs


def run_once(folder: Path) -> dict[str, tuple[float, float]]:
    """Returns the rates of streamfile and of huey, for each row of the table."""
    for name in ["unsynced", "synced"]:
        (folder / name).mkdir()
    path = folder / "unsynced/jobs.ss"
    huey = run_huey(path.parent, HUEY_JOBS, is_synced=False)
    return {
        "enqueues": (enqueue_in_streamfile(path, STREAMFILE_JOBS, False), huey["enqueues"]),
        "enqueues, mapped": (
            enqueue_in_streamfile(folder / "mapped.ss", STREAMFILE_JOBS, False, is_mapped=True),
            huey["enqueues"],
        ),
        "jobs": (work_in_streamfile(path, STREAMFILE_JOBS, False), huey["jobs"]),
        "jobs, async def": (work_in_streamfile(path, ASYNC_JOBS, True), huey["jobs"]),
        "enqueues, each synced": (
            enqueue_in_streamfile(folder / "synced/jobs.ss", SYNCED_JOBS, True),
            run_huey(folder / "synced", SYNCED_JOBS, is_synced=True)["enqueues"],
        ),
    }


def main(directory: str) -> None:
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory(dir=directory) as folder:
            runs.append(run_once(Path(folder)))
    print(f"{'a second':24}{'streamfile':>12}{'huey':>10}{'ratio':>8}  least and most")
    for row in runs[0]:
        ours, theirs = (statistics.median(run[row][side] for run in runs) for side in (0, 1))
        ratios = sorted(run[row][0] / run[row][1] for run in runs)
        print(
            f"{row:24}{ours:12,.0f}{theirs:10,.0f}{statistics.median(ratios):8.1f}"
            f"  {ratios[0]:.1f} to {ratios[-1]:.1f}"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
