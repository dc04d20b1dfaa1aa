"""Retention, copies of a file, and replicas.

All of this works while other processes use the file. A new file must not exist, and appears whole
or not at all. `_operations.py` describes `progress`.
"""

import threading
from collections.abc import Callable
from datetime import datetime
from typing import Literal

from . import _core, _waiting
from ._arguments import Duration, FilePath, Position
from ._operations import Progress
from ._results import (
    Converted,
    Purged,
    Repaired,
    ReplicaStatus,
    Restorable,
    Restored,
    RetentionPolicies,
)
from ._store import Store, native_store

# A replicator that is asked to stop takes up to five seconds to ship the last commits.
_REPLICATOR_GRACE_SECONDS = 6.0


def retention(store: Store) -> RetentionPolicies:
    """Returns the retention policies that the file holds."""
    return _waiting.call(_core.retention, native_store(store))


def set_retention(
    store: Store,
    key: str | None = None,
    *,
    max_bytes: int | None = None,
    max_age: Duration | None = None,
    consumed: bool = False,
    discard_unread: bool = False,
) -> None:
    """Stores and applies the policy of the file, or of one key. With no setting, it keeps all.

    Args:
        max_bytes: Free the oldest records when they take this much.
        max_age: Free the records that are older than this.
        consumed: Free the records that every subscription on their key has settled.
        discard_unread: Let the first two free even records that a subscription has not settled.
    """
    policy = {
        "max_bytes": max_bytes,
        "max_age": max_age,
        "consumed": consumed,
        "discard_unread": discard_unread,
    }
    _waiting.call(_core.set_retention, native_store(store), key, policy)


def clear_retention(store: Store, key: str) -> None:
    """Removes the key's own policy, so that the file's applies to it."""
    _waiting.call(_core.clear_retention, native_store(store), key)


def apply_retention(store: Store) -> None:
    """Frees now all that the policies allow, and returns the space to the file system.

    A waiting message of a subscription that is not running still holds back the records after it,
    until that subscription runs or `ssctl retain` moves the message aside.
    """
    _waiting.call(_core.apply_retention, native_store(store))


def purge(
    store: Store,
    pattern: str,
    *,
    before: Position | None = None,
    discard_unread: bool = False,
    dry_run: bool = False,
) -> Purged:
    """Frees the records of the keys that match, or those `before` a position, whatever the policy.

    It raises `ConflictError` if a subscription still needs one, unless `discard_unread` is set.
    """
    options = {"before": before, "discard_unread": discard_unread, "dry_run": dry_run}
    return _waiting.call(_core.purge, native_store(store), pattern, options)


def remove_key(
    store: Store, pattern: str, *, discard_unread: bool = False, dry_run: bool = False
) -> Purged:
    """Does `purge`, and also takes the keys out of use."""
    options = {"before": None, "discard_unread": discard_unread, "dry_run": dry_run}
    return _waiting.call(_core.remove_key, native_store(store), pattern, options)


def compact(store: Store, *, progress: Progress | None = None) -> None:
    """Replaces the file with a copy that leaves out the freed records. Open stores move on to it.

    `progress` must not write through the store.
    """
    _waiting.call_with_progress(_core.compact, native_store(store), progress=progress)


def upgrade(store: Store, *, progress: Progress | None = None) -> None:
    """Gives a file of an older format the newest one, by compacting it."""
    _waiting.call_with_progress(_core.upgrade, native_store(store), progress=progress)


def backup(store: Store, copy: FilePath, *, progress: Progress | None = None) -> None:
    """Writes a compact copy of the file as it is at one moment. `restore` puts it back to use."""
    _waiting.call_with_progress(_core.backup, native_store(store), copy, progress=progress)


def repair(store: Store, copy: FilePath, *, progress: Progress | None = None) -> Repaired:
    """Writes a copy of the file that leaves out what damage has taken."""
    return _waiting.call_with_progress(_core.repair, native_store(store), copy, progress=progress)


def convert(
    original: FilePath,
    copy: FilePath,
    to: Literal["streamfile", "seastreamer"],
    *,
    progress: Progress | None = None,
) -> Converted:
    """Copies the records of a SeaStreamer file into a stream file, or the other way round."""
    return _waiting.call_with_progress(_core.convert, original, copy, to, progress=progress)


def replicate(
    file: FilePath,
    place: FilePath,
    *,
    interval: Duration | None = None,
    keep: Duration | None = None,
    once: bool = False,
    stop: threading.Event | None = None,
    on_status: Callable[[ReplicaStatus], object] | None = None,
) -> None:
    """Follows a file, and ships its durable commits to a folder or to "rclone:REMOTE:PATH".

    It goes on until `stop` is set or until Ctrl-C, and ships the last commits before it ends.

    Args:
        interval: How often new commits are shipped. The default is a second.
        keep: Delete the history that no moment of this last stretch of time needs.
        once: Ship what the file holds now, and return.
        on_status: Is told now and then how far the replica has come.
    """
    _waiting.call_with_progress(
        _core.replicate,
        file,
        place,
        {"interval": interval, "keep": keep, "once": once},
        progress=on_status,
        stop=stop,
        grace_seconds=_REPLICATOR_GRACE_SECONDS,
    )


def restore(
    place: FilePath, file: FilePath, *, at: datetime | None = None, progress: Progress | None = None
) -> Restored:
    """Makes a new file from a backup, or from the last commit of a replica at or before `at`."""
    return _waiting.call_with_progress(_core.restore, place, file, at, progress=progress)


def restorable(place: FilePath) -> Restorable:
    """Lists the moments that a replica can restore."""
    return _waiting.call(_core.restorable, place)
