"""A service: its brokers, and starting and stopping it."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from . import _sigterm, _waiting
from ._arguments import Duration, FilePath
from ._broker import Broker
from ._errors import Error, InvalidArgumentError
from ._handle import Handle
from ._handlers import checked_middleware
from ._loop import Loop
from ._results import SubscriptionStats
from ._runner import Runner
from ._store import STORE_OPTIONS, Store

F = TypeVar("F", bound=Callable[..., object])


def _has_running_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


class App(Handle):
    """A service: brokers, their subscriptions, and the threads that run their handlers.

    Set it up, and then start it once, with `run`, `run_async`, `start`, `with` or `async with`.

    Args:
        name: It is the first part of each subscription's default name.
        shutdown_timeout: How long a stop waits for running handlers. The default is 10 s.
        max_threads: The most handlers that run at once, over all subscriptions.
    """

    def __init__(
        self,
        name: str,
        *,
        shutdown_timeout: Duration | None = None,
        max_threads: int | None = None,
    ) -> None:
        options = {"shutdown_timeout": shutdown_timeout, "max_threads": max_threads}
        self._runner = Runner(name, options)
        self._native = self._runner.native

    def _setting_up(self, call: str) -> contextlib.AbstractContextManager[None]:
        return self._runner.setting_up(f"has started: call {call} before")

    def file(
        self,
        path: FilePath | Store,
        *,
        until: Literal["stopped", "end_of_stream", "idle"] | None = None,
        mark_end_of_stream: bool = False,
        retry_payload_bytes: int | None = None,
        **store_options: Any,
    ) -> Broker:
        """Adds a stream file as a broker.

        Args:
            path: The file, which is opened when the app starts, or a store, which is left open.
            until: When the subscriptions end, once they have settled everything: after a writer
                has marked the end of the stream, which is the default, as soon as they are "idle",
                or only when the app is "stopped".
            mark_end_of_stream: Mark the end of the stream when the app stops without an error.
            retry_payload_bytes: The most memory for the payloads of waiting retries.
            store_options: The options of `Store`, for a file that is given by its path.
        """
        for option in store_options:
            if option not in STORE_OPTIONS:
                raise TypeError(f"App.file() got an unexpected keyword argument {option!r}")
            if isinstance(path, Store):
                raise InvalidArgumentError(f"the store is open already: pass {option} to Store")
        options = dict.fromkeys(STORE_OPTIONS) | store_options
        options.update(
            until=until,
            mark_end_of_stream=mark_end_of_stream,
            retry_payload_bytes=retry_payload_bytes,
        )
        with self._setting_up("file"):
            file = path._native if isinstance(path, Store) else path
            return Broker(self._runner, self._native.add_file(file, options), is_file=True)

    def stdio(
        self,
        *,
        pass_through: bool | None = None,
        loopback: bool | None = None,
        waiting_bytes: int | None = None,
        linger: Duration | None = None,
    ) -> Broker:
        """Adds standard input and output as a broker, which makes the app a stage of a pipeline.

        The program must not use those streams itself. Each subscription needs `out_retry`, unless
        `loopback` delivers the stage's own records to it. With `pass_through=False`, lines that no
        subscription reads are dropped. `waiting_bytes` limits the memory for waiting retries, and
        `linger` how long a stopped stage waits for more input.
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        with self._setting_up("stdio"):
            return Broker(self._runner, self._native.add_stdio(options), is_file=False)

    def use(self, middleware: F) -> F:
        """Adds middleware around every handler of single messages. The first is the outermost.

        It is a plain function that takes the context and the next handler, and usually returns what
        that gives for the context.
        """
        with self._setting_up("use"):
            self._runner.layers.append(checked_middleware(middleware))
        return middleware

    def use_batch(self, middleware: F) -> F:
        """Does `use` for batch handlers. The middleware takes a list of contexts."""
        with self._setting_up("use_batch"):
            self._runner.batch_layers.append(checked_middleware(middleware))
        return middleware

    def on_start(self, hook: F) -> F:
        """Adds a function that runs before any delivery. If it raises, so does the start."""
        with self._setting_up("on_start"):
            self._native.on_start(self._runner.hook_for(hook))
        return hook

    def on_stop(self, hook: F) -> F:
        """Adds a function that runs after the last handler. The last one added runs first."""
        with self._setting_up("on_stop"):
            self._native.on_stop(self._runner.hook_for(hook))
        return hook

    def run(self) -> None:
        """Runs the app until its subscriptions have ended, or until SIGTERM or Ctrl-C.

        It then waits for the running handlers and commits their answers. After Ctrl-C it raises
        `KeyboardInterrupt`, and a second Ctrl-C ends that wait. An app with `async def` handlers
        gets an event loop of its own. One with no subscription runs until it is stopped.
        """
        with _sigterm.calling(self.request_stop):
            if self._runner.needs_loop:
                if _has_running_loop():
                    raise InvalidArgumentError("an event loop is running: await app.run_async()")
                asyncio.run(self.run_async())
                return
            with self:
                self.wait()

    async def run_async(self) -> None:
        """Runs the app until it has ended, with its `async def` handlers on the running loop.

        Cancelling it stops the app. Handlers that outlast `shutdown_timeout` are cancelled.
        """
        async with self:
            await asyncio.wrap_future(_waiting.on_new_thread(self.wait))

    def start(self) -> None:
        """Checks the settings, opens the files, and starts to run handlers in the background."""
        if self._runner.needs_loop:
            raise InvalidArgumentError(
                "`async def` handlers need a loop: use run, run_async or async with"
            )
        self._runner.end_setup()
        self._runner.start()

    def wait(self) -> None:
        """Waits until `finished` is true, and then does `stop`."""
        self._runner.drive(self._native.wait)

    def stop(self) -> None:
        """Stops the app, waits for its handlers, and commits their answers.

        It raises the first error that has stopped the app or one of its subscriptions. A handler
        or a hook uses `request_stop` instead.
        """
        self._runner.stop()

    def request_stop(self) -> None:
        """Tells the app to take no more messages, and returns at once. Any handler may call it."""
        self._native.request_stop()

    @property
    def finished(self) -> bool:
        """Whether a stop was requested, or every subscription has ended or failed."""
        return self._native.finished()

    def health(self) -> None:
        """Raises the reason why the app is not working as it should, if there is one."""
        self._native.health()

    def stats(self) -> list[SubscriptionStats]:
        """Returns the state and the counters of each subscription."""
        return self._native.stats()

    def __enter__(self) -> "App":
        self.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if not self._native.has_stopped():
                self.stop()
        except Error:
            # It has been logged, and must not hide Ctrl-C or a cancellation.
            if error is None:
                raise

    async def __aenter__(self) -> "App":
        self._runner.end_setup()
        self._runner.loop = Loop()
        started = asyncio.wrap_future(_waiting.on_new_thread(self._runner.start))
        try:
            await asyncio.shield(started)
        except asyncio.CancelledError as error:
            self.request_stop()
            await asyncio.wait([started])
            await self.__aexit__(type(error), error, None)
            raise
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        self.request_stop()
        if kind is GeneratorExit:
            # The task is being destroyed after the end of its loop, and can no longer wait.
            return
        stop = functools.partial(self.__exit__, kind, error, traceback)
        try:
            # The loop goes on running handlers, until the app has stopped.
            await asyncio.wrap_future(_waiting.on_new_thread(stop))
        finally:
            self._runner.is_abandoned = not self._native.has_stopped()
            assert self._runner.loop is not None
            await self._runner.loop.cancel_tasks()
