"""The state behind an `App`, which its brokers, its subscriptions and a `TestApp` share."""

import asyncio
import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, Literal, TypeVar

from . import _core, _log, _waiting
from ._context import Context
from ._errors import ClosedError, Error, InvalidArgumentError
from ._handlers import BatchMiddleware, Middleware, last_line
from ._loop import Loop, LoopEnded, is_async, refuse_coroutine
from ._outcomes import Outcome

T = TypeVar("T")


class Runner:
    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.native = _core.App(name, options)
        self.layers: list[Middleware] = []
        self.batch_layers: list[BatchMiddleware] = []
        #: The key of each subscription that has not been given its handler.
        self.undecorated: dict[object, str] = {}
        self.needs_loop = False
        self.loop: Loop | None = None
        #: Whether Ctrl-C has ended the wait for the stop, so that the exit should not wait either.
        self.is_abandoned = False
        self._name = name
        # The compiled module refers to handlers and hooks only weakly.
        self._callbacks: list[object] = []
        # The exception of a hook, or what has ended a handler and the app, for the app's caller.
        self._failure: BaseException | None = None
        # Guards `_phase`. The library must not be set up while it is opening.
        self._setup_lock = threading.RLock()
        self._phase: Literal["setup", "opening", "open"] = "setup"
        self.native.on_start(self.hook_for(self._note_open))

    def _note_open(self) -> None:
        self._phase = "open"

    @contextlib.contextmanager
    def setting_up(self, refusal: str) -> Iterator[None]:
        """Keeps the app from starting meanwhile, or raises `refusal` if it has."""
        self.native.check_process()
        with self._setup_lock:
            if self._phase != "setup":
                raise InvalidArgumentError(f"app {self._name!r} {refusal}")
            yield

    def add_subscription(self, entry: object, add: Callable[[], T]) -> tuple[T, bool]:
        """Returns what `add` does, and whether the app has started."""
        self.native.check_process()
        with self._setup_lock:
            if self._phase == "opening":
                raise ClosedError(f"app {self._name!r} is starting, or has failed to")
            self._callbacks.append(entry)
            return add(), self._phase == "open"

    def blocking(self, function: Callable[..., Any], timeout: float | None) -> Callable[..., Any]:
        """Returns a function for a thread of the library to call, even if this is `async def`."""
        if not is_async(function):
            return function
        if self._phase != "setup" and self.loop is None:
            raise InvalidArgumentError("an `async def` handler needs an app that runs on a loop")
        self.needs_loop = True

        def call(*arguments: object) -> object:
            assert self.loop is not None
            return self.loop.call(function, arguments, timeout)

        return call

    def is_in_task(self) -> bool:
        """The library knows a call from a plain handler by its thread, but not one from a task."""
        return self.loop is not None and self.loop.is_in_task()

    def log_failure(self, future: "futures.Future[None]") -> None:
        if (error := future.exception()) is not None:
            _log.write("error", self._name, "", str(error))

    def hook_for(self, function: Callable[[], object]) -> Callable[[], str | None]:
        if not callable(function):
            raise TypeError(f"a hook must be callable, not {type(function).__name__}")
        call = self.blocking(function, None)

        def hook() -> str | None:
            try:
                refuse_coroutine(call())
            except BaseException as error:
                self._failure = self._failure or error
                return f"a hook raised {last_line(error)!r}"
            return None

        self._callbacks.append(hook)
        return hook

    def outcome_of_error(self, error: BaseException, context: Context) -> Outcome:
        """Deals with what a handler or its middleware has raised."""
        if isinstance(error, KeyboardInterrupt | LoopEnded):
            self._failure = self._failure or error
            self.native.request_stop()
            return Outcome("abandoned")
        if isinstance(error, asyncio.CancelledError) and context.stop_requested:
            return Outcome("abandoned")
        record = context.record
        message = f"the handler raised an exception for record {record.sequence} of {record.key}"
        _log.write("error", self._name, context.subscription, message, error)
        return Outcome("exception").because(last_line(error))

    @contextlib.contextmanager
    def raising_failure(self) -> Iterator[None]:
        """Raises a hook's own exception, or Ctrl-C, in place of what the library has made of it."""
        try:
            yield
        finally:
            failure, self._failure = self._failure, None
            if failure is not None:
                raise failure

    def end_setup(self) -> None:
        with self.setting_up("can be started only once: make a new App for each run or test"):
            for key in self.undecorated.values():
                raise InvalidArgumentError(f"subscribe({key!r}) has no handler: is its @ missing?")
            self._phase = "opening"

    def start(self) -> None:
        """Call `end_setup` first."""
        _running.add(self)
        try:
            self.drive(self.native.start)
        except BaseException:
            self.native.request_stop()
            raise

    def drive(self, function: Callable[[], None]) -> None:
        """Makes a call that starts or stops the app, or waits for it."""

        def work() -> None:
            try:
                function()
            finally:
                if self.native.has_stopped():
                    _running.discard(self)

        self.native.check_process()
        if self.is_in_task():
            raise InvalidArgumentError(
                "a handler or a hook cannot wait for its app: use request_stop"
            )
        with self.raising_failure():
            _waiting.finish(work)

    def stop(self) -> None:
        self.native.request_stop()
        try:
            self.drive(self.native.stop)
        except KeyboardInterrupt:
            self.is_abandoned = True
            raise


# An app that runs stays alive even if the program forgets it, and is stopped when Python exits.
_running: set[Runner] = set()


@atexit.register
def _stop_all() -> None:
    try:
        runners = [runner for runner in list(_running) if not runner.is_abandoned]
        for runner in runners:
            runner.native.request_stop()
            if runner.loop is not None:
                runner.loop.is_exiting = True
        for runner in runners:
            try:
                runner.stop()
            except Error:
                # The library has logged it.
                continue
            except Exception:
                _log.logger.exception("a hook has failed while Python was exiting")
    except KeyboardInterrupt:
        # Ctrl-C ends the wait, and Python is exiting anyway.
        return
    finally:
        _core.begin_exit()


os.register_at_fork(after_in_child=_running.clear)
