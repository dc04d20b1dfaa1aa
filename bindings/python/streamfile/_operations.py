"""Looking at a file, and at its subscriptions and dead letters, and changing those from outside.

All of this works while other processes use the file. A function that only looks works on a
read-only store. A `progress` function is called now and then, on any thread, with what is done and
the total. If it raises, the operation ends with that exception.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeAlias

from . import _core, _waiting
from ._arguments import Position
from ._errors import InvalidArgumentError
from ._results import (
    DeadLetterInfo,
    FileInfo,
    Moved,
    Overview,
    Redriven,
    SubscriptionInfo,
    Trace,
    Unsubscribed,
    Verified,
    WaitingMessage,
)
from ._store import Store, native_store

Progress: TypeAlias = Callable[[int, int], object]
#: Some sequences, such as `[3, range(10, 20)]`, or one range.
Sequences: TypeAlias = Iterable[int | range]


def _pairs(sequences: Sequences | None) -> tuple[tuple[int, int], ...]:
    """Returns the first and the last of each range. The library takes none at all to mean all."""
    if sequences is None:
        return ()
    pairs = []
    for one in [sequences] if isinstance(sequences, range) else sequences:
        if not isinstance(one, range):
            pairs.append((one, one))
        elif one.step != 1:
            pairs += [(sequence, sequence) for sequence in one]
        elif one:
            pairs.append((one[0], one[-1]))
    if not pairs:
        raise InvalidArgumentError("sequences is empty: leave it out to select all")
    return tuple(pairs)


def info(store: Store) -> FileInfo:
    """Describes the file and each of its keys, without reading records."""
    return _waiting.call(_core.info, native_store(store))


def summary(store: Store) -> FileInfo:
    """Does `info`, but leaves `keys` empty, so that its cost does not grow with them."""
    return _waiting.call(_core.summary, native_store(store))


def overview(store: Store) -> Overview:
    """Returns the keys, subscriptions, retention policies and dead letters of the file."""
    return _waiting.call(_core.overview, native_store(store))


def verify(store: Store, *, progress: Progress | None = None) -> Verified:
    """Checks every checksum, and the index. Damage is listed in the result, and is not raised."""
    return _waiting.call_with_progress(_core.verify, native_store(store), progress=progress)


def subscriptions(store: Store) -> list[SubscriptionInfo]:
    """Returns the file's subscriptions, sorted by name."""
    return _waiting.call(_core.subscriptions, native_store(store))


def oldest_unsettled(store: Store, subscription: str) -> datetime | None:
    """Returns since when the subscription's oldest unsettled message has been ready for it."""
    return _waiting.call(_core.oldest_unsettled, native_store(store), subscription)


def list_waiting(
    store: Store, subscription: str | None = None, *, limit: int | None = None
) -> list[WaitingMessage]:
    """Returns up to `limit` messages that wait for a time, of one subscription or of all."""
    return _waiting.call(_core.list_waiting, native_store(store), subscription, limit)


def trace(store: Store, id: str) -> Trace:
    """Reads the file for what happened to a message. `id` is `Context.id` or "KEY/SEQUENCE"."""
    return _waiting.call(_core.trace, native_store(store), id)


def dead_letters(store: Store) -> list[DeadLetterInfo]:
    """Returns the keys that have received dead letters."""
    return _waiting.call(_core.dead_letters, native_store(store))


def redrive(
    store: Store,
    key: str,
    *,
    to: str | None = None,
    sequences: Sequences | None = None,
    dry_run: bool = False,
    again: bool = False,
    progress: Progress | None = None,
) -> Redriven:
    """Sends the dead letters of a key back to the subscriptions that gave them up, or `to` a key.

    No letter is sent twice, however often this is called, unless `again` asks for that.
    """
    options = {"to": to, "sequences": _pairs(sequences), "dry_run": dry_run, "again": again}
    return _waiting.call_with_progress(
        _core.redrive, native_store(store), key, options, progress=progress
    )


def seek(store: Store, subscription: str, position: Position) -> Moved:
    """Moves a subscription, even while it runs."""
    return _waiting.call(_core.seek, native_store(store), subscription, position)


def pause(store: Store, subscription: str) -> bool:
    """Keeps a subscription from calling its handler until `resume`. Returns false if it was so."""
    return _waiting.call(_core.pause, native_store(store), subscription)


def resume(store: Store, subscription: str) -> bool:
    """Ends a `pause`. Returns false if the subscription was not paused."""
    return _waiting.call(_core.resume, native_store(store), subscription)


def hurry_waiting(
    store: Store, subscription: str, *, key: str | None = None, sequences: Sequences | None = None
) -> int:
    """Makes waiting messages, all by default, due now, and returns how many."""
    selection = key, _pairs(sequences)
    return _waiting.call(_core.hurry_waiting, native_store(store), subscription, *selection)


def cancel_waiting(
    store: Store, subscription: str, *, key: str | None = None, sequences: Sequences | None = None
) -> int:
    """Drops waiting messages, all by default, with no dead letter, and returns how many."""
    selection = key, _pairs(sequences)
    return _waiting.call(_core.cancel_waiting, native_store(store), subscription, *selection)


def unsubscribe(store: Store, subscription: str) -> Unsubscribed:
    """Removes a subscription that is not running, with its waiting messages."""
    return _waiting.call(_core.unsubscribe, native_store(store), subscription)
