"""Runs `async def` handlers and hooks on an event loop.

A worker of the library starts a task, and waits for it. So to the library the handler is like any
other, and `workers`, ordering, reruns and shutdown need no rules of their own.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ._outcomes import Outcome

# Tasks that are cancelled at the end get this long for their `finally` blocks.
_CLEANUP_SECONDS = 1.0


def is_async(function: object) -> bool:
    """Whether calling it gives a coroutine."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


class Loop:
    """The event loop that is running when this is made, and the tasks that were started on it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._variables = contextvars.copy_context()
        self._tasks: set[asyncio.Task[Any]] = set()

    def call(
        self,
        function: Callable[..., Awaitable[object]],
        arguments: tuple[object, ...],
        timeout_seconds: float | None,
    ) -> object:
        """Runs the function as a task, and waits for it. Call it from another thread."""
        coroutine = self._run(function, arguments, timeout_seconds)
        try:
            future = self._variables.copy().run(
                lambda: asyncio.run_coroutine_threadsafe(coroutine, self._loop)
            )
        except RuntimeError:
            # The loop is closed. Closing the coroutine only avoids a warning about it.
            coroutine.close()
            raise
        answer, error = future.result()
        if error is not None:
            raise error
        return answer

    async def _run(
        self,
        function: Callable[..., Awaitable[object]],
        arguments: tuple[object, ...],
        timeout_seconds: float | None,
    ) -> tuple[object, BaseException | None]:
        """Returns an exception rather than raise it, since `SystemExit` would end the loop."""
        task = asyncio.current_task()
        assert task is not None
        self._tasks.add(task)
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
