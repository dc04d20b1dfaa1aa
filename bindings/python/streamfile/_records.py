"""Records, as readers and handlers get them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_timedelta(nanoseconds: int) -> timedelta:
    return timedelta(microseconds=nanoseconds // 1000)


def to_datetime(nanoseconds: int) -> datetime:
    return EPOCH + to_timedelta(nanoseconds)


def _folded(name: str) -> bytes:
    return name.encode(errors="surrogateescape").lower()


class Headers(Mapping[str, str]):
    """The headers of a record. A lookup ignores ASCII case, and finds the first of that name.

    Bytes that are not UTF-8 appear as surrogates, as in `os.fsdecode`, and are appended unchanged.
    """

    __slots__ = ("pairs",)

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        #: All names and values in their order, with any repeats.
        self.pairs = tuple(pairs)

    def __getitem__(self, name: str) -> str:
        wanted = _folded(name) if isinstance(name, str) else None
        for own, value in self.pairs:
            if _folded(own) == wanted:
                return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        first: dict[bytes, str] = {}
        for name, _ in self.pairs:
            first.setdefault(_folded(name), name)
        return iter(first.values())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __repr__(self) -> str:
        return f"Headers({list(self.pairs)!r})"


NO_HEADERS = Headers()


# The compiled module fills in the slots of this class and the next, without calling `__init__`.
@dataclass(frozen=True, slots=True)
class Record:
    """A stored record. It is a copy, so it may be kept and pickled."""

    key: str
    #: The record's number within its key. The first is 1.
    sequence: int
    payload: bytes
    headers: Headers = field(default_factory=Headers)
    partition_key: str = ""
    #: The time in nanoseconds since 1970, which is finer than `timestamp`.
    timestamp_ns: int = 0
    #: The time before which no subscription gets the record, if it was delayed.
    deliver_at: datetime | None = None
    #: If the record is a retry copy, the name of the subscription that asked for it.
    retry_for: str | None = None

    @property
    def timestamp(self) -> datetime:
        """The record's time, in UTC."""
        return to_datetime(self.timestamp_ns)


@dataclass(frozen=True, slots=True)
class Appended:
    """Where a record has landed."""

    sequence: int
    #: Whether it was a repeat, by its idempotency key. `sequence` is then that of the first.
    duplicate: bool = False
