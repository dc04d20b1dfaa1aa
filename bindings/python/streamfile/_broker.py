"""Brokers, which are where an app's messages come from and go to, and their subscriptions."""

import dataclasses
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypeVar

from . import _core, _handlers, _waiting
from ._arguments import Durability, Duration, NewHeaders, Position, Text, seconds
from ._codec import encode
from ._errors import InvalidArgumentError
from ._handle import Handle
from ._handlers import BatchMiddleware, Middleware
from ._records import Appended
from ._runner import Runner

F = TypeVar("F", bound=Callable[..., object])
OnFailure: TypeAlias = Literal["retry", "dead_letter", "drop", "stop"]

# The settings that may be a pair, with the name under which the compiled module reads the second.
_PAIRS = {
    "rate_limit": "rate_limit's period",
    "batch": "batch's wait",
    "max_in_flight": "max_in_flight's bytes",
}


@dataclasses.dataclass(frozen=True)
class Backoff:
    """How the wait before a retry grows. A field that is `None` has the library's default.

    The first wait is `initial` (0.1 s). Each is `factor` (2) times the last, up to `ceiling` (a
    minute). A random fraction of up to `jitter` (0.2) is then taken off.
    """

    initial: Duration | None = None
    ceiling: Duration | None = None
    factor: float | None = None
    jitter: float | None = None


class Broker(Handle):
    """A file, or the standard streams. `App.file` and `App.stdio` make one."""

    def __init__(self, runner: Runner, native: _core.Broker, is_file: bool) -> None:
        self._runner = runner
        self._native = native
        self._publisher = native.publisher()
        self._is_file = is_file

    def subscribe(
        self,
        key: str,
        *,
        name: str | None = None,
        start_at: Position | None = None,
        replay: bool | Literal["report", "wait"] = False,
        skip_damage: bool = False,
        max_attempts: int | None = None,
        dead_letter: str | None = None,
        backoff: Backoff | None = None,
        out_retry: str | None = None,
        retry_in_order: bool = False,
        timeout: Duration | None = None,
        on_exception: OnFailure | None = None,
        on_undecodable: OnFailure | None = None,
        workers: int | None = None,
        ordering: Literal["none", "per_partition", "per_key"] | None = None,
        rate_limit: tuple[int, Duration] | None = None,
        priority: int | None = None,
        shared: bool = False,
        batch: int | tuple[int, Duration] | None = None,
        max_in_flight: int | tuple[int, int] | None = None,
        visibility: Durability | None = None,
        spin: Duration | None = None,
        use: Sequence[Middleware] | Sequence[BatchMiddleware] = (),
        decode: Callable[[bytes], object] | None = None,
    ) -> "Subscription":
        """Returns a decorator that subscribes a handler to a key, or to a pattern with `*`.

        The handler takes the message and, if it wants, a `Context`. The annotation of its first
        parameter says what the message is: `bytes`, `str`, `Record` (also without an annotation),
        or a type to make from JSON, such as `dict` or a dataclass. Returning `None` is an ack, and
        raising is a retry. It may be `async def`.

        Args:
            name: What the position is stored under. The default is "APP.KEY".
            start_at: Where the first run starts, as in `Store.read`.
            replay: Read what is there and then end, storing nothing. With "wait", go on until the
                waiting retries are settled too.
            skip_damage: Log and skip damaged records, rather than stop.
            max_attempts: How often one message may be delivered. By default there is no limit.
            dead_letter: The key for the messages that are given up. It needs `max_attempts`.
            backoff: The wait before a retry.
            out_retry: Send retry copies to this key. A pipeline needs it.
            retry_in_order: Later messages of the same lane wait for a retry.
            timeout: The attempt fails if the handler takes longer. An `async def` one is cancelled.
            on_exception: What to do if the handler raises. The default is "retry".
            on_undecodable: What to do if the payload does not decode. The default is "dead_letter".
            workers: How many calls of the handler may run at once, up to 1,024. The default is 1.
            ordering: Which messages keep their order among several workers or shared apps.
            rate_limit: At most this many messages in any stretch of this length.
            priority: The higher goes first when subscriptions have to wait for a thread.
            shared: The apps that run this subscription divide its messages, rather than stand by.
            batch: Makes it a batch handler, which gets a list of up to this many messages and, if
                it wants, a list of contexts. It returns one outcome, or a list with one for each
                message. A pair also says how long to wait for a batch to fill.
            max_in_flight: How many messages, and in a pair also bytes, may be read and unsettled.
            visibility: With "written", a record is delivered before it is synced.
            spin: How long a worker polls for records before it sleeps.
            use: Middleware for this subscription alone, as in `App.use` and `App.use_batch`.
            decode: Makes the message from the payload, whatever the annotation says.
        """
        settings = {setting: value for setting, value in locals().items() if setting != "self"}
        if callable(key):
            raise TypeError('subscribe needs a key, as in @file.subscribe("orders")')
        for setting, second in _PAIRS.items():
            value = settings[setting]
            is_pair = isinstance(value, tuple | list) and len(value) == 2
            settings[setting], settings[second] = value if is_pair else (value, None)
        if rate_limit is not None and settings[_PAIRS["rate_limit"]] is None:
            raise TypeError("rate_limit must be a pair of a count and a period, as in (100, 1.0)")
        if isinstance(replay, bool):
            settings["replay"] = "report" if replay else None
        if backoff is not None:
            if not isinstance(backoff, Backoff):
                raise TypeError(f"backoff must be a Backoff, not {type(backoff).__name__}")
            settings["backoff"] = dataclasses.asdict(backoff)
        return Subscription(self, settings)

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
    ) -> Appended:
        """Publishes a record at once, while the app runs. `Store.append` describes the arguments.

        A handler uses `Context.publish` instead, to publish exactly once.
        """
        options = headers, partition_key, timestamp, idempotency_key, expected_last, deliver_at
        record = key, encode(payload), *options
        if self._is_file:
            return _waiting.commit(self._publisher.publish, record)
        # A wait for a full pipe does not give up, so it has to begin on another thread.
        return _waiting.call(self._publisher.publish, record)

    publish_async = _waiting.awaitable(publish)


class Subscription(Handle):
    """A decorator for one handler, through which the subscription can also be stopped and started.

    The handler itself stays as it is. If the app is running, the subscription starts at once.
    """

    def __init__(self, broker: Broker, settings: dict[str, Any]) -> None:
        self._broker = broker
        self._runner = broker._runner
        self._settings = settings
        self._native: _core.Subscription | None = None
        self._runner.undecorated[self] = settings["key"]

    def __call__(self, function: F) -> F:
        if self._native is not None:
            raise InvalidArgumentError("the subscription has a handler: call subscribe again")
        settings = self._settings
        takes_batches = settings["batch"] is not None
        timeout = settings["timeout"]
        runner = self._runner
        runner.undecorated.pop(self, None)
        parameters = _handlers.Parameters(function, settings["decode"], takes_batches)
        layers = [_handlers.checked_middleware(layer) for layer in settings["use"]]
        call = runner.blocking(function, None if timeout is None else seconds(timeout, "timeout"))

        def make_handler() -> Callable[[Any], _handlers.Outcomes]:
            if takes_batches:
                return _handlers.batch_handler(call, parameters, runner.batch_layers + layers)
            return _handlers.single_handler(call, parameters, runner.layers + layers)

        entry = _handlers.entry_for(make_handler, runner.outcome_of_error)
        self._native, is_running = runner.add_subscription(
            entry, lambda: self._broker._native.subscribe(settings["key"], entry, settings)
        )
        if is_running:
            self.start()
        return function

    def start(self) -> None:
        """Starts the subscription again, after `stop`."""
        _waiting.finish(self._subscribed().start)

    def stop(self) -> None:
        """Stops this subscription alone, and waits for its handlers. Its position stays stored.

        Called from a handler or a hook, it returns at once, and the rest follows.
        """
        stop = self._subscribed().stop
        if self._runner.is_in_task():
            _waiting.on_new_thread(stop).add_done_callback(self._runner.log_failure)
        else:
            _waiting.finish(stop)

    def _subscribed(self) -> _core.Subscription:
        if self._native is None:
            raise InvalidArgumentError("the subscription has no handler yet: decorate one with it")
        return self._native
