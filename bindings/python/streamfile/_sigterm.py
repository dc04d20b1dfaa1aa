"""Lets SIGTERM stop an app, and still end the children that the program forks meanwhile."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

_is_taken = False
# `mask` is the signal mask of a thread that is in the middle of a fork.
_forking = threading.local()


@contextlib.contextmanager
def calling(stop: Callable[[], None]) -> Iterator[None]:
    """Leaves SIGTERM alone if the program handles it itself, or if this is not the main thread."""
    global _is_taken
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    _is_taken = True
    try:
        signal.signal(signal.SIGTERM, lambda number, frame: stop())
        yield
    finally:
        _give_back()


def _give_back() -> None:
    global _is_taken
    if _is_taken:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _is_taken = False


# A child inherits the handler, and Python forgets the signals that it catches just after a fork. A
# `multiprocessing.Pool` would then wait for ever for a worker that it has terminated. So the signal
# is blocked until the child has the default action again.
def _block() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _unblock_in_child() -> None:
    _give_back()
    _unblock()


os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_unblock_in_child)
