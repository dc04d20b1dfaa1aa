"""The types of arguments, and how the compiled module reads those of the standard library.

In each function, `name` is the argument's name, for the message of an error.
"""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from ._errors import InvalidArgumentError
from ._records import EPOCH, Headers

#: Seconds, or a `timedelta`.
Duration: TypeAlias = float | timedelta
#: Where to start in each key: at one end, at a sequence, at a time or, for a negative number, that
#: many records before the end.
Position: TypeAlias = Literal["beginning", "end"] | int | datetime
#: A `str` stands for its UTF-8.
Text: TypeAlias = str | bytes
FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
NewHeaders: TypeAlias = Mapping[str, Text] | Collection[tuple[Text, Text]]
Durability: TypeAlias = Literal["written", "durable"]

#: The key, payload, headers, partition key, timestamp, idempotency key, expected last sequence and
#: delivery time of a record to append.
NewRecord: TypeAlias = tuple[
    str,
    bytes,
    NewHeaders | None,
    Text | None,
    datetime | None,
    Text | None,
    int | None,
    datetime | None,
]


def seconds(value: object, name: str) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(f"{name} must be seconds or a timedelta, not {type(value).__name__}")
    if math.isnan(value):
        raise InvalidArgumentError(f"{name} must be a number of seconds, not NaN")
    return float(value)


def nanoseconds(value: object, name: str) -> int:
    """Counts from 1970. As everywhere in Python, a time without a zone is local."""
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime, not {type(value).__name__}")
    if not 1678 <= value.year <= 2261:
        raise InvalidArgumentError(f"{name} must be in the years from 1678 to 2261")
    aware = value.astimezone() if value.utcoffset() is None else value
    return (aware - EPOCH) // timedelta(microseconds=1) * 1000


def path_bytes(value: FilePath, name: str) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise InvalidArgumentError(f"{name} must not contain a NUL")
    return encoded


def names_and_values(value: NewHeaders, name: str) -> list[Text]:
    """Returns the name and then the value of each header."""
    # A commit that has to wait reads its arguments again, and would find an iterator used up.
    if not isinstance(value, Collection):
        raise TypeError(f"{name} must be a mapping or a list of pairs, not {type(value).__name__}")
    pairs: Iterable[object] = value
    if isinstance(value, Mapping):
        pairs = value.pairs if isinstance(value, Headers) else value.items()
    texts: list[Text] = []
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name} must be a mapping or a list of pairs")
        texts += pair
    return texts
