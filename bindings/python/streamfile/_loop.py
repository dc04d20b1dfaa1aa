"""Runs `async def` handlers and hooks on an event loop.

A worker of the library starts a task, and waits for it. So to the library the handler is like any
other, and `workers`, ordering, reruns and shutdown need no rules of their own.
"""

import asyncio
import contextvars
import functools
import inspect
import queue
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from ._errors import ClosedError
from ._outcomes import Outcome
from ._waiting import LOOK_SECONDS

# What a function has returned, or what it has raised.
_Ending: TypeAlias = tuple[object, BaseException | None]

# Tasks that are cancelled at the end get this long for their `finally` blocks.
_CLEANUP_SECONDS = 1.0

# The task of the handler or the hook that the code at hand is part of. `to_thread` passes it on.
_own_task: contextvars.ContextVar["asyncio.Task[Any]"] = contextvars.ContextVar("streamfile task")


class LoopEnded(ClosedError):
    """The event loop has ended under a running app, so a function could not run to its end."""

    def __str__(self) -> str:
        return "the event loop has ended while the app was running"


def is_async(function: object) -> bool:
    """Whether calling it gives a coroutine."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def refuse_coroutine(answer: object) -> None:
    """Checks the answer of a plain function, since nothing would await a coroutine."""
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("a function that returns a coroutine must itself be `async def`")


class Loop:
    """The event loop that is running when this is made, and the tasks that were started on it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._variables = contextvars.copy_context()
        self._tasks: set[asyncio.Task[Any]] = set()
        #: Set when Python exits. A loop that is not running by then will not run again.
        self.is_exiting = False

    def is_in_task(self) -> bool:
        """Whether the caller is part of a handler or a hook, for which the app is waiting."""
        return _own_task.get(None) in self._tasks

    def _has_ended(self) -> bool:
        return self._loop.is_closed() or (self.is_exiting and not self._loop.is_running())

    def call(
        self,
        function: Callable[..., Awaitable[object]],
        arguments: tuple[object, ...],
        timeout_seconds: float | None,
    ) -> object:
        """Runs the function as a task, and waits for it. Call it from another thread."""
        finished: queue.SimpleQueue[asyncio.Task[_Ending]] = queue.SimpleQueue()

        def start() -> None:
            task = self._loop.create_task(self._run(function, arguments, timeout_seconds))
            task.add_done_callback(finished.put)

        try:
            self._loop.call_soon_threadsafe(start, context=self._variables)
        except RuntimeError:
            raise LoopEnded from None
        while True:
            try:
                task = finished.get(timeout=LOOK_SECONDS)
                break
            except queue.Empty:
                if self._has_ended() and finished.empty():
                    raise LoopEnded from None
        # `asyncio.run` cancels all tasks at its end. One that had begun would have caught that.
        if task.cancelled():
            raise LoopEnded
        answer, error = task.result()
        if error is not None:
            raise error
        return answer

    async def _run(
        self,
        function: Callable[..., Awaitable[object]],
        arguments: tuple[object, ...],
        timeout_seconds: float | None,
    ) -> _Ending:
        """Returns an exception rather than raise it, since `SystemExit` would end the loop."""
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)
        _own_task.set(task)
        timeout = asyncio.timeout(timeout_seconds)
        try:
            async with timeout:
                return await function(*arguments), None
        except BaseException as error:
            # The library's own timer started earlier, and has failed the attempt by now.
            if timeout.expired() and isinstance(error, TimeoutError):
                return Outcome("timed_out"), None
            return None, error
        finally:
            self._tasks.discard(task)

    async def cancel_tasks(self) -> None:
        """Cancels the handlers that have outlasted the app."""
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLEANUP_SECONDS)
