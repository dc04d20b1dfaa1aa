"""Iterators over records, keys and values."""

import asyncio
import math
import threading
import time
from typing import Any, Generic, TypeVar, cast

from . import _core, _waiting
from ._arguments import Duration, Position, seconds
from ._handle import Handle
from ._records import Record

T = TypeVar("T")
C = TypeVar("C", bound="Cursor[Any]")


class Cursor(Handle, Generic[T]):
    """An iterator whose memory does not grow with the number of items. It may outlive its store.

    After a `LossError`, iterating again goes on behind what is lost.
    """

    def __init__(self, stream: _core.Stream) -> None:
        self._stream = stream

    def __iter__(self) -> "Cursor[T]":
        return self

    def __next__(self) -> T:
        while (item := self._stream.take()) is None:
            if not self._fill():
                raise StopIteration
        return cast(T, item)

    def _fill(self) -> bool:
        """Reads ahead, and returns whether there is an item to take."""
        return self._stream.fill(0)

    def close(self) -> None:
        """Frees the iterator's buffers now, rather than when it is collected."""
        self._stream.close()

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Reader(Cursor[Record]):
    """The records of some keys, for `for` or `async for`. `Store.read` makes one.

    A reader that has come to an end can be iterated again, and then gives what was appended since.
    """

    def __init__(self, stream: _core.Stream, follow: bool, timeout: Duration | None) -> None:
        super().__init__(stream)
        self._is_closed = False
        self._wait_seconds = 0.0
        if follow:
            self._wait_seconds = math.inf if timeout is None else seconds(timeout, "timeout")

    def _fill(self, cancelled: threading.Event | None = None) -> bool:
        left = self._wait_seconds
        deadline = time.monotonic() + left
        while not self._stream.fill(min(left, _waiting.LOOK_SECONDS)):
            left = deadline - time.monotonic()
            if left <= 0 or self.at_end_of_stream or self._is_closed:
                return False
            if cancelled is not None and cancelled.is_set():
                return False
        return True

    def __aiter__(self) -> "Reader":
        return self

    async def __anext__(self) -> Record:
        while (item := self._stream.take()) is None:
            if not await self._fill_async():
                raise StopAsyncIteration
        return cast(Record, item)

    async def _fill_async(self) -> bool:
        # A follower may wait for ever, so it must not take a thread of the loop's executor. What it
        # reads after it was cancelled stays in the stream, for the next call.
        cancelled = threading.Event()
        try:
            return await asyncio.wrap_future(_waiting.on_new_thread(lambda: self._fill(cancelled)))
        finally:
            cancelled.set()

    def seek(self, position: Position) -> None:
        """Moves the reader to the position, in each of its keys."""
        self._stream.seek(position)

    @property
    def at_end_of_stream(self) -> bool:
        """Whether the reader has given all records, and a writer has marked the end."""
        return self._stream.at_end_of_stream()

    def close(self) -> None:
        """Frees the reader. If another thread is waiting in it, that thread's loop ends."""
        self._is_closed = True
        super().close()
