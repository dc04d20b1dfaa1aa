"""Makes calls of the compiled module that may block, so that Ctrl-C and asyncio can end them.

Python runs signal handlers only on the main thread, and only between calls. So a slow call runs on
another thread while the main one waits, and an `Interrupter` tells that call to give up. A commit
is usually too quick to be worth a thread, and moves to one only once it has had to wait.
"""

import asyncio
import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent import futures
from typing import Any, ParamSpec, TypeVar

from . import _core
from ._errors import LongWait

P = ParamSpec("P")
T = TypeVar("T")

#: The longest that a wait sleeps before it looks for signals, and for a reason to end.
LOOK_SECONDS = 0.1
# An interrupted call gets this long to give up. One that cannot goes on in the background.
_GRACE_SECONDS = 0.25


def _under(interrupter: _core.Interrupter, work: Callable[[], T]) -> T:
    interrupter.enter()
    try:
        return work()
    finally:
        interrupter.leave()


def on_new_thread(work: Callable[[], T]) -> "futures.Future[T]":
    """The thread does not keep Python from exiting, and the future cannot be cancelled."""
    if sys.is_finalizing():
        # Python 3.11 would wait for ever for the thread to start.
        raise RuntimeError("no thread can start while Python is being taken down")
    future: futures.Future[T] = futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="streamfile", daemon=True).start()
    return future


def call(
    function: Callable[..., T],
    *arguments: object,
    interrupter: _core.Interrupter | None = None,
    stop: threading.Event | None = None,
    grace_seconds: float = _GRACE_SECONDS,
) -> T:
    """Makes a call that gives up on Ctrl-C, or once `stop` is set."""
    interrupter = interrupter or _core.Interrupter()
    work = functools.partial(_under, interrupter, functools.partial(function, *arguments))
    if stop is None and not _core.is_needed_for_signals():
        return work()
    future = None
    try:
        try:
            future = on_new_thread(work)
        except RuntimeError:
            # From 3.12 on, Python starts no thread in `atexit`.
            if stop is not None:
                raise
            return work()
        while not futures.wait([future], LOOK_SECONDS).done:
            if stop is not None and stop.is_set():
                interrupter.interrupt()
    except BaseException:
        interrupter.interrupt()
        futures.wait([future] if future else [], grace_seconds)
        raise
    return future.result()


def finish(function: Callable[[], T]) -> T:
    """Makes a call that must not give up. After Ctrl-C it goes on in the background."""
    # The inner interrupter, which nobody interrupts, hides the outer one.
    return call(_under, _core.Interrupter(), function, grace_seconds=0)


def commit(function: Callable[..., T], *arguments: object) -> T:
    """Does `call` for something that is usually quick."""
    try:
        return function(*arguments)
    except LongWait:
        pass
    return call(function, *arguments)


def call_with_progress(
    function: Callable[..., T],
    *arguments: object,
    progress: Callable[..., object] | None,
    stop: threading.Event | None = None,
    grace_seconds: float = _GRACE_SECONDS,
) -> T:
    """Does `call`, with a callback as the last argument. If that raises, the call gives up."""
    interrupter = _core.Interrupter()
    failures: list[BaseException] = []

    def report(*values: object) -> None:
        try:
            if progress is not None and not interrupter.is_interrupted():
                progress(*values)
        except BaseException as error:
            failures.append(error)
            interrupter.interrupt()

    try:
        return call(
            function,
            *arguments,
            None if progress is None else report,
            interrupter=interrupter,
            stop=stop,
            grace_seconds=grace_seconds,
        )
    finally:
        if failures:
            raise failures[0] from None


def awaitable(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Returns a coroutine function that runs a commit in the loop's executor."""

    @functools.wraps(method)
    async def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        interrupter = _core.Interrupter()
        work = functools.partial(method, *arguments, **keywords)
        try:
            return await asyncio.to_thread(lambda: _under(interrupter, work))
        finally:
            interrupter.interrupt()

    run.__name__ += "_async"
    run.__qualname__ += "_async"
    run.__doc__ = (
        f"Does `{method.__name__}` without blocking the event loop. Cancelling it ends a wait for "
        "the write lock or for space, but a commit that has begun may still land."
    )
    return run
