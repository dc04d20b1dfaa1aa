"""An open stream file, and batches of changes to it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from . import _core, _waiting
from ._arguments import Durability, Duration, FilePath, NewHeaders, Position, Text
from ._codec import encode
from ._errors import InvalidArgumentError, LongWait
from ._handle import Handle
from ._reader import Cursor, Reader
from ._records import Appended
from ._results import Committed, KeyInfo, NamedValue


class Batch(Handle):
    """Records on any keys, and changes to values, that are committed together or not at all.

    If one of them has a bad key or name, or is too large, it is `Store.commit` that fails.
    """

    def __init__(self) -> None:
        self._native = _core.Batch()

    def add(
        self,
        key: str,
        payload: object,
        *,
        headers: NewHeaders | None = None,
        partition_key: Text | None = None,
        timestamp: datetime | None = None,
        idempotency_key: Text | None = None,
        expected_last: int | None = None,
        deliver_at: datetime | None = None,
    ) -> None:
        """Adds a record. `Store.append` describes the arguments."""
        options = headers, partition_key, timestamp, idempotency_key, expected_last, deliver_at
        self._native.add((key, encode(payload), *options))

    def set(self, name: Text, value: object, lifetime: Duration | None = None) -> None:
        """Sets a value, which is encoded as a payload is. It is gone once `lifetime` has passed."""
        self._native.set(name, encode(value), lifetime)

    def erase(self, name: Text) -> None:
        """Erases a value, if it exists."""
        self._native.erase(name)

    def require(self, name: Text, value: object) -> None:
        """The commit raises `ConflictError` unless the value is this or, for `None`, absent."""
        self._native.require(name, None if value is None else encode(value))

    def clear(self) -> None:
        """Empties the batch, so that it can be used again."""
        self._native.clear()

    @property
    def size_bytes(self) -> int:
        """The size of the batch, as it counts towards the limit of a commit."""
        return self._native.size_bytes()

    def __len__(self) -> int:
        """The number of records."""
        return self._native.size()

    def __bool__(self) -> bool:
        """Whether anything was added, even if it is no record."""
        return not self._native.empty()


class Store(Handle):
    """An open stream file, which is created if it does not exist. Close it, or use it in `with`.

    It is thread-safe, and any number of processes may have the file open. A forked child opens the
    file again. An option that is `None` has the library's default.

    Args:
        read_only: Never write to the file, or create it.
        must_exist: Raise `NotFoundError` rather than create the file.
        durability: When a commit returns. With "durable", the default, it survives a power cut.
            With "written" it survives the death of the process, and is synced soon after.
        compression: How this store compresses what it writes.
        io_path: How large writes and cold reads reach the disk.
        sync_interval: How soon a "written" commit is synced. The default is 0.1 s.
        lock_timeout: How long a commit waits for another process, and how long opening waits
            for the last writes of a killed one. The default is 10 s.
        buffer_bytes: How much may be appended and not yet written.
        wait_for_space: How long a commit waits at a retention policy's limit, or on a full disk.
        idempotency_window: How long idempotency keys are remembered. The default is 24 hours.
        mapped: Use memory maps, which is quicker. But a failing device, or another program that
            truncates the file, then kills the process.
    """

    def __init__(
        self,
        path: FilePath,
        *,
        read_only: bool | None = None,
        must_exist: bool | None = None,
        durability: Durability | None = None,
        compression: Literal["none", "zstd"] | None = None,
        io_path: Literal["io_uring", "plain"] | None = None,
        sync_interval: Duration | None = None,
        lock_timeout: Duration | None = None,
        buffer_bytes: int | None = None,
        wait_for_space: Duration | None = None,
        idempotency_window: Duration | None = None,
        mapped: bool | None = None,
    ) -> None:
        options = {name: value for name, value in locals().items() if name in STORE_OPTIONS}
        self._native = _waiting.call(_core.Store, path, options)
        self._append = self._native.appender()

    @classmethod
    def _wrap(cls, native: _core.Store) -> "Store":
        store = cls.__new__(cls)
        store._native, store._append = native, native.appender()
        return store

    def append(
        self,
        key: str,
        payload: object,
        *,
        headers: NewHeaders | None = None,
        partition_key: Text | None = None,
        timestamp: datetime | None = None,
        idempotency_key: Text | None = None,
        expected_last: int | None = None,
        deliver_at: datetime | None = None,
        durability: Durability | None = None,
    ) -> Appended:
        """Commits one record.

        Args:
            key: The stream, named with `A-Z a-z 0-9 . _ -`.
            payload: Bytes are stored as they are, a `str` as UTF-8, and anything else as JSON.
            headers: A mapping, or a list of pairs if a name repeats.
            partition_key: Under "per_partition" ordering, records that share it keep their order.
            timestamp: By default the record gets the time of its commit.
            idempotency_key: Makes it safe to send the record again. A repeat is not appended.
            expected_last: Raise `ConflictError` unless this is the key's last sequence, or is 0 and
                the key is not in use.
            deliver_at: Readers see the record at once, but subscriptions get it no earlier.
            durability: Overrides that of the store.
        """
        # This is `_waiting.commit` written out, since each call of a function counts here.
        data = payload if type(payload) is bytes else encode(payload)
        record = (
            key,
            data,
            headers,
            partition_key,
            timestamp,
            idempotency_key,
            expected_last,
            deliver_at,
        )
        try:
            return self._append(record, durability)
        except LongWait:
            pass
        return _waiting.call(self._append, record, durability)

    def commit(self, batch: Batch, *, durability: Durability | None = None) -> Committed:
        """Commits all of the batch or none of it. The batch stays as it is."""
        if not isinstance(batch, Batch):
            raise TypeError(f"batch must be a Batch, not {type(batch).__name__}")
        return _waiting.commit(self._native.commit, batch._native, durability)

    append_async = _waiting.awaitable(append)
    commit_async = _waiting.awaitable(commit)

    def flush(self) -> None:
        """Makes all that this store has committed durable."""
        self._native.flush()

    def mark_end_of_stream(self) -> None:
        """Tells followers and apps that no more is coming. The next append removes the mark."""
        _waiting.commit(self._native.mark_end_of_stream)

    def read(
        self,
        key: str | Iterable[str] = "*",
        *,
        start_at: Position | None = None,
        follow: bool = False,
        timeout: Duration | None = None,
        visibility: Durability | None = None,
        spin: Duration | None = None,
    ) -> Reader:
        """Returns an iterator over records, which keeps the order of each key.

        Args:
            key: A key, several keys, or a pattern in which `*` stands for any run of characters.
            start_at: "beginning", which is the default, "end", a sequence or a `datetime`. A
                negative number stands for that many of the last records.
            follow: Wait for more at the end of the file, until a writer marks the end of the
                stream.
            timeout: With `follow`, also end if no record has come for this long.
            visibility: With "durable", a record is given only once it is synced.
            spin: How long a follower polls before it sleeps, which lowers its latency.
        """
        if timeout is not None and not follow:
            raise InvalidArgumentError("only a follower waits: add follow=True to the timeout")
        keys = key if isinstance(key, str | bytes) else list(key)
        options = {"start_at": start_at, "visibility": visibility, "spin": spin}
        return Reader(_core.read(self._native, keys, options), follow, timeout)

    def keys(self, pattern: str = "*") -> Cursor[KeyInfo]:
        """Lists the keys in use that match the pattern, in order."""
        return Cursor(_core.keys(self._native, pattern))

    def get(self, name: Text) -> bytes | None:
        """Returns a value, or `None` if it is absent or its lifetime is over."""
        return self._native.get(name)

    def scan(self, prefix: Text = "") -> Cursor[NamedValue]:
        """Lists the values whose names start with the prefix, in order."""
        return Cursor(_core.scan(self._native, prefix))

    def set(self, name: Text, value: object, lifetime: Duration | None = None) -> None:
        """Commits a batch with this one `Batch.set`."""
        batch = Batch()
        batch.set(name, value, lifetime)
        self.commit(batch)

    def erase(self, name: Text) -> None:
        """Commits a batch with this one `Batch.erase`."""
        batch = Batch()
        batch.erase(name)
        self.commit(batch)

    def health(self) -> None:
        """Raises the reason why the store is not working as it should, if there is one."""
        self._native.health()

    @property
    def io_path(self) -> str:
        """The I/O path in use, which is "plain" where the kernel refuses io_uring."""
        return self._native.io_path()

    def close(self) -> None:
        """Makes all commits durable, and ends the use of the store. Its readers go on working."""
        _waiting.call(self._native.close)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            # Called directly, it syncs all commits but does not wait long for another process.
            self._native.close()
        else:
            self.close()


STORE_OPTIONS = tuple(Store.__init__.__kwdefaults__)


def native_store(store: Store) -> _core.Store:
    if not isinstance(store, Store):
        raise TypeError(f"store must be an open Store, not {type(store).__name__}")
    return store._native
