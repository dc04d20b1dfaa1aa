"""The vocabulary of the Python package's tests."""

import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def payloads(records):
    return [record.payload for record in records]


def append_numbers(store, key, count):
    for number in range(1, count + 1):
        store.append(key, number, durability="written")
    store.flush()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition has not held within a minute"
        time.sleep(0.002)


def output_of(child, status=0):
    """Waits for the child to end with this status, and returns what it has printed."""
    out, err = child.communicate(timeout=60)
    assert child.returncode == status, err
    return out
