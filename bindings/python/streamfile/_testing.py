"""Running an app inside a test."""

import asyncio
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent import futures
from datetime import datetime
from typing import Any, TypeVar

from . import _core, _waiting
from ._app import App
from ._arguments import Duration, NewHeaders, NewRecord, Text, seconds
from ._broker import Broker
from ._codec import encode
from ._errors import TimedOutError
from ._handle import Handle
from ._loop import Loop
from ._outcomes import Outcome
from ._records import Record
from ._results import TestDelivery
from ._store import Store

T = TypeVar("T")


def _start_loop() -> tuple[Loop, Callable[[], None]]:
    """Returns a loop on a thread of its own, and the function that ends it."""
    started: futures.Future[Loop] = futures.Future()
    ended: futures.Future[None] = futures.Future()

    async def serve() -> None:
        started.set_result(Loop())
        await asyncio.wrap_future(ended)

    thread = _waiting.on_new_thread(lambda: asyncio.run(serve()))
    # If the loop cannot start, it is the thread's future that is done, with the reason.
    either: list[futures.Future[Any]] = [started, thread]
    futures.wait(either, return_when=futures.FIRST_COMPLETED)
    if not started.done():
        thread.result()
    return started.result(), lambda: ended.set_result(None)


def _new_record(record: Record | tuple[str, object]) -> NewRecord:
    if not isinstance(record, Record):
        key, payload = record
        record = Record(key, 0, encode(payload))
    timestamp = record.timestamp if record.timestamp_ns else None
    options = record.headers, record.partition_key, timestamp, None, None, None
    return (record.key, record.payload, *options)


def _native(broker: Broker | None) -> _core.Broker | None:
    return None if broker is None else broker._native


class TestApp(Handle):
    """Runs an unchanged `App` with the real engine, on files in memory and with a paused clock.

    Handlers run one at a time, on the calling thread. Those that are `async def` run on an event
    loop of the `TestApp`. Use it in `with`, or close it. A call that names no broker means the
    first.

    Args:
        app: An app that has not started. Its own files are not touched.
        live: Use the real clock, and real files in a temporary directory.
        records: What the first broker holds before the app starts: records, or keys with payloads.
        values: The values that it holds.
        max_deliveries: One call that leads to more than this raises `LimitExceededError`.
    """

    # This keeps pytest from taking the class for a test.
    __test__ = False

    def __init__(
        self,
        app: App,
        *,
        live: bool = False,
        records: Iterable[Record | tuple[str, object]] = (),
        values: Mapping[str, object] | None = None,
        max_deliveries: int | None = None,
    ) -> None:
        stored = tuple(map(_new_record, records))
        pairs = tuple((name, encode(value)) for name, value in (values or {}).items())
        self._runner = runner = app._runner
        self._is_live = live
        runner.end_setup()
        self._end_loop: Callable[[], object] = lambda: None
        if runner.needs_loop:
            runner.loop, end = _start_loop()
            self._end_loop = weakref.finalize(self, end)
        self._native = self._run(_core.TestApp, runner.native, live, max_deliveries, stored, pairs)

    def _run(self, function: Callable[..., T], *arguments: object) -> T:
        with self._runner.raising_failure():
            return function(*arguments)

    def publish(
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
        to: Broker | None = None,
    ) -> None:
        """Publishes a record, and then does `settle`. `Store.append` describes the arguments."""
        options = headers, partition_key, timestamp, idempotency_key, expected_last, deliver_at
        self._run(self._native.publish, (key, encode(payload), *options), _native(to))

    def settle(self) -> None:
        """Runs handlers until all that is left waits for time, as after `Broker.publish`."""
        self.advance(0)

    def settle_until(self, done: Callable[[], object], timeout: Duration = 10) -> None:
        """Does `settle` until `done` says so, which is for work that other threads do."""
        deadline = time.monotonic() + seconds(timeout, "timeout")
        self.settle()
        while not done():
            if time.monotonic() >= deadline:
                raise TimedOutError(f"the condition did not hold within {timeout} s")
            time.sleep(0.001)
            self.settle()

    def advance(self, duration: Duration) -> None:
        """Lets time pass, and does `settle` at each moment at which something falls due."""
        left = seconds(duration, "duration")
        # The real clock is waited for in steps, between which Ctrl-C is heard.
        while self._is_live and left > _waiting.LOOK_SECONDS:
            self._run(self._native.advance, _waiting.LOOK_SECONDS)
            left -= _waiting.LOOK_SECONDS
        self._run(self._native.advance, left)

    def deliveries(self, key: str) -> list[TestDelivery]:
        """Returns the settled deliveries of this key's messages, in order."""
        return self._native.deliveries(key)

    def outcomes(self, key: str) -> list[Outcome]:
        """Returns the outcomes of `deliveries`."""
        return [delivery.outcome for delivery in self.deliveries(key)]

    def published(self, key: str, *, to: Broker | None = None) -> list[Record]:
        """Returns the records of the key, except the copies that retries have made."""
        return self._native.published(key, _native(to))

    def store(self, broker: Broker | None = None) -> Store:
        """Returns the file that stands in for the broker's own. Do not close it."""
        return Store._wrap(self._native.store(_native(broker)))

    def close(self) -> None:
        """Stops the app."""
        try:
            self._run(self._native.close)
        finally:
            self._end_loop()

    def __enter__(self) -> "TestApp":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
