"""Ctrl-C ends each call that blocks. Without it, none of these would return within the test."""

import asyncio
import signal
import textwrap
import threading
import time

import pytest
import streamfile as sf
from support import eventually, output_of, payloads

PATIENT_STORE = 'store = sf.Store("test.ss", lock_timeout=3600, wait_for_space=3600)\n'


def interrupt(python, setup, call):
    """Sends Ctrl-C to a script that is blocked in `call`, and expects it to exit cleanly."""
    ending = f"try:\n    print('ready')\n    {call}\nexcept KeyboardInterrupt:\n    print('ended')"
    child = python(textwrap.dedent(setup) + "\n" + ending)
    assert child.stdout.readline() == "ready\n"
    time.sleep(0.05)
    child.send_signal(signal.SIGINT)
    assert output_of(child) == "ended\n"


@pytest.fixture
def lock_holder(path, python):
    """A process that is stopped while it has the write lock."""
    child = python("""
        store = sf.Store("test.ss", durability="written")
        print("ready")
        while True:
            store.append("busy", b"")
    """)
    child.stdout.readline()
    with sf.Store(path, lock_timeout=0.05) as store:
        while True:
            child.send_signal(signal.SIGSTOP)
            try:
                store.append("probe", b"")
            except sf.TimedOutError:
                return child
            child.send_signal(signal.SIGCONT)
            time.sleep(0.01)


@pytest.mark.parametrize(
    "call",
    [
        'store.append("k", "x")',
        'store.set("k", "x")',
        "store.mark_end_of_stream()",
        "sf.set_retention(store, max_age=1)",
        "sf.compact(store)",
        'asyncio.run(store.append_async("k", "x"))',
        # Here it is the other thread that waits for the lock, and this one waits behind it.
        'threading.Thread(target=store.erase, args=["k"], daemon=True).start(); time.sleep(0.01); '
        'store.append("k", "x")',
    ],
)
def test_a_wait_for_the_write_lock(python, lock_holder, call):
    interrupt(python, PATIENT_STORE, call)


def test_a_wait_for_space(store, python):
    app = sf.App("app")
    app.file(store, until="idle").subscribe("k")(print)
    app.run()
    sf.set_retention(store, max_bytes=2**20)
    with pytest.raises(sf.NoSpaceError):
        while True:
            store.append("k", bytes(100_000))
    interrupt(python, PATIENT_STORE, 'store.append("k", bytes(100_000))')


@pytest.mark.parametrize(
    "call",
    [
        'list(store.read("k", follow=True))',
        'asyncio.run(anext(store.read("k", follow=True)))',
        'sf.replicate("test.ss", "place")',
        "app.run()",
        "asyncio.run(app.run_async())",
        "app.start(); app.wait()",
        "sf.TestApp(app, live=True).advance(3600)",
        "sf.TestApp(app).settle_until(lambda: False, 3600)",
        'sf.TestApp(app).publish("k", "x")',
    ],
)
def test_a_wait_for_messages_or_time(python, call):
    setup = """
        app = sf.App("app")
        app.file("test.ss").subscribe("k")(lambda record: time.sleep(3600))
    """
    interrupt(python, PATIENT_STORE + textwrap.dedent(setup), call)


@pytest.mark.parametrize(
    "handler", ["def h(_): time.sleep(3600)", "async def h(_): await asyncio.sleep(3600)"]
)
def test_a_handler_that_outlasts_the_shutdown_does_not_hide_ctrl_c(store, python, handler):
    store.append("k", "x")
    setup = f"""
        app = sf.App("app", shutdown_timeout=0.01)
        @app.file("test.ss").subscribe("k")
        {handler}
    """
    interrupt(python, setup, "app.run()")


def test_the_first_ctrl_c_waits_for_a_handler_and_the_second_does_not(store, python):
    store.append("k", "x")
    child = python("""
        app = sf.App("app", shutdown_timeout=3600)
        @app.file("test.ss").subscribe("k")
        def stubborn(record, context):
            print("handling")
            while not context.stop_requested:
                time.sleep(0.01)
            time.sleep(0.2)
            print("asked to stop")
            time.sleep(3600)
        app.run()
    """)
    for line in ["handling\n", "asked to stop\n"]:
        assert child.stdout.readline() == line
        child.send_signal(signal.SIGINT)
    output_of(child, -signal.SIGINT)
    assert sf.subscriptions(store)[0].lag == 1


def test_an_interrupted_commit_never_lands_and_the_others_do(path, lock_holder):
    async def main(store):
        first = asyncio.create_task(store.append_async("k", "cancelled"))
        await asyncio.sleep(0.1)
        other = threading.Thread(target=store.append, args=["k", "other"])
        other.start()
        await asyncio.sleep(0.1)
        first.cancel()
        return other

    with sf.Store(path, lock_timeout=3600) as store:
        # This returns only once the executor's thread has given up.
        other = asyncio.run(main(store))
        threading.Timer(0.6, lock_holder.kill).start()
        # This outlasts the main thread's patience, and goes on from another thread.
        store.append("k", "main")
        other.join()
        assert sorted(payloads(store.read("k"))) == [b"main", b"other"]


def test_a_reader_skips_no_record_however_often_it_is_interrupted(store, monkeypatch):
    for _ in range(600):
        store.append("k", "x", headers={"a": "b"}, durability="written")
    reader, sequences, calls = store.read("k"), [], []
    build = sf.Headers.__init__

    def interrupted_by_turns(*arguments):
        calls.append(1)
        if len(calls) % 2:
            raise KeyboardInterrupt
        build(*arguments)

    monkeypatch.setattr(sf.Headers, "__init__", interrupted_by_turns)
    while len(calls) < 1200:
        with pytest.raises(KeyboardInterrupt):
            next(reader)
        sequences.append(next(reader).sequence)
    assert sequences == list(range(1, 601))


def test_other_threads_run_while_one_waits(path, lock_holder):
    with sf.Store(path, lock_timeout=3600) as store:
        waiter = threading.Thread(target=store.append, args=["k", "x"])
        waiter.start()
        time.sleep(0.1)
        lock_holder.kill()
        eventually(lambda: not waiter.is_alive())
        assert payloads(store.read("k")) == [b"x"]
