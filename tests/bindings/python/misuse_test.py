"""Nothing that a Python program does crashes the interpreter."""

import contextlib
import copy
import gc
import multiprocessing
import pickle
import signal
import threading
import weakref

import pytest
import streamfile as sf
from support import append_numbers, eventually, output_of, payloads


def test_a_record_outlives_its_handler_and_a_context_refuses(store, app, file):
    append_numbers(store, "in", 3)
    kept = []
    file.subscribe("in")(lambda record, context: kept.append(context))
    file.subscribe("in", name="b", batch=3)(lambda records, contexts: kept.extend(contexts))
    app.run()
    assert sorted(payloads(context.record for context in kept)) == sorted([b"1", b"2", b"3"] * 2)
    for context in kept:
        for use in [
            lambda c: c.attempt,
            lambda c: c.id,
            lambda c: c.get("a"),
            lambda c: c.set("a", 1),
            lambda c: c.publish("a", 1),
            lambda c: c.seek(1),
        ]:
            with pytest.raises(sf.ClosedError, match="after its handler"):
                use(context)


def test_a_kept_context_never_stands_for_a_later_message(app, file):
    kept = []

    @file.subscribe("in", max_attempts=1)
    def handle(number: int, context):
        if number == 2:
            kept.append(context)
        elif kept:
            with pytest.raises(sf.ClosedError):
                kept[0].publish("out", "stale")

    with sf.TestApp(app, records=[("in", number) for number in range(5)]) as test:
        assert test.outcomes("in") == [sf.ack()] * 5


def test_a_thread_that_uses_a_context_while_its_handler_returns(store, app, file):
    append_numbers(store, "in", 100)
    threads, refusals = [], []

    def pester(context):
        try:
            while True:
                context.get("a")
        except sf.ClosedError:
            refusals.append(1)

    @file.subscribe("in")
    def handle(record, context):
        threads.append(threading.Thread(target=pester, args=[context]))
        threads[-1].start()

    app.run()
    eventually(lambda: len(refusals) == 100)


def test_a_store_that_is_closed_under_its_users(path):
    store = sf.Store(path, durability="written")
    reader, batch, counts = store.read("k"), sf.Batch(), []

    def write():
        count = 0
        with contextlib.suppress(sf.ClosedError):
            while True:
                batch.clear()
                batch.add("other", "x")
                store.commit(batch)
                store.append("k", "x")
                count += 1
        counts.append(count)

    threads = [threading.Thread(target=write) for _ in range(4)]
    for thread in threads:
        thread.start()
    eventually(lambda: list(store.keys("k")))
    store.close()
    for thread in threads:
        thread.join()
    store.close()
    assert len(list(reader)) == sum(counts)
    for use in [
        store.read,
        store.flush,
        store.keys,
        lambda: store.get("a"),
        lambda: sf.info(store),
    ]:
        with pytest.raises(sf.ClosedError):
            use()


def test_an_object_of_the_library_is_neither_copied_nor_pickled(store, app, file):
    for thing in [store, sf.Batch(), store.read(), store.scan(), app, file, file.subscribe("in")]:
        for use in [copy.copy, pickle.dumps, lambda one: pickle.dumps(one, protocol=0)]:
            with pytest.raises(TypeError, match="cannot be copied or pickled"):
                use(thing)


def test_threads_that_share_a_reader_get_each_record_once(store):
    append_numbers(store, "k", 5000)
    reader, seen = store.read("k"), []
    threads = [threading.Thread(target=lambda: seen.extend(list(reader))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(record.sequence for record in seen) == list(range(1, 5001))


def test_an_app_runs_on_when_it_is_forgotten_and_is_collected_once_it_has_stopped(store):
    def start():
        app = sf.App("app")

        @app.file(store).subscribe("in")
        def handle(record):
            app.request_stop()
            stopped.append(app)

        app.start()
        return weakref.ref(app)

    stopped = []
    reference = start()
    gc.collect()
    store.append("in", "x")
    eventually(lambda: stopped)
    stopped.pop().wait()
    eventually(lambda: gc.collect() >= 0 and reference() is None)


def test_an_app_is_dropped_while_its_handler_hangs(store):
    store.append("in", "x")
    entered, release, answers = threading.Event(), threading.Event(), []
    app = sf.App("app", shutdown_timeout=0)

    @app.file(store).subscribe("in")
    def hang(record, context):
        entered.set()
        release.wait()
        answers.append(context.get("a"))

    app.start()
    entered.wait()
    with pytest.raises(sf.TimedOutError):
        app.stop()
    del app
    gc.collect()
    release.set()
    eventually(lambda: answers and gc.collect() >= 0 and not sf.subscriptions(store)[0].running)
    assert sf.subscriptions(store)[0].lag == 1


def test_a_forked_child_is_refused_what_it_has_inherited_and_opens_the_file_again(path, store, app):
    file = app.file(store, until="stopped")
    seen = []
    subscription = file.subscribe("in")
    subscription(seen.append)
    append_numbers(store, "old", 2)
    reader, batch = store.read("old"), sf.Batch()
    next(reader)
    uses = [
        lambda: store.append("in", "inherited"),
        lambda: next(reader),
        lambda: batch.add("in", "inherited"),
        lambda: file.publish("in", "inherited"),
        lambda: file.subscribe("other")(print),
        subscription.stop,
        app.stats,
        app.stop,
    ]

    def child(number):
        for use in uses:
            with pytest.raises(sf.ClosedError, match="forked"):
                use()
        store.close()
        reader.close()
        with sf.Store(path) as own:
            own.append("in", number)

    with app:
        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=child, args=[number]) for number in range(100)]
        for process in children:
            process.start()
        for process in children:
            process.join()
        assert {process.exitcode for process in children} == {0}
        eventually(lambda: len(seen) == 100)
    assert sorted(map(int, payloads(seen))) == list(range(100))


def test_a_child_that_a_handler_forks_cannot_settle_its_message(store, python):
    store.append("in", "x")
    child = python("""
        import multiprocessing, warnings
        warnings.simplefilter("ignore")
        app = sf.App("app")
        @app.file("test.ss", until="idle").subscribe("in")
        def handle(record, context):
            if os.fork() == 0:
                try:
                    context.publish("out", "child")
                except sf.ClosedError:
                    print("refused")
                return
            print(os.wait()[1])
            with multiprocessing.get_context("fork").Pool(2) as pool:
                context.publish("out", pool.map(abs, [-1, -2]))
        app.run()
    """)
    assert output_of(child) == "refused\n0\n"
    assert payloads(store.read("out")) == [b"[1,2]"]


def test_sigterm_ends_a_child_however_soon_after_its_fork(store, python):
    store.append("in", "x")
    child = python("""
        app = sf.App("app")
        @app.file("test.ss", until="idle").subscribe("in")
        def handle(record):
            statuses = set()
            for _ in range(100):
                if (process := os.fork()) == 0:
                    time.sleep(1)
                    return
                os.kill(process, signal.SIGTERM)
                statuses.add(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
            print(*statuses)
        app.run()
    """)
    assert output_of(child) == f"{-signal.SIGTERM}\n"


def test_an_exit_stops_a_running_app_and_keeps_its_acks(store, python):
    append_numbers(store, "in", 2000)
    child = python("""
        app = sf.App("app")
        calls = []
        @app.file("test.ss").subscribe("in", workers=4)
        def handle(record):
            calls.append(time.sleep(0.001))
        app.on_stop(lambda: print(len(calls)))
        app.start()
        while not calls:
            time.sleep(0.001)
        sys.exit(3)
    """)
    assert int(output_of(child, 3)) == sf.subscriptions(store)[0].settled


@pytest.mark.parametrize("busy", ["pass", "time.sleep(0.001)", "context.get('a')"])
def test_an_exit_with_threads_and_handlers_that_go_on(store, python, busy):
    append_numbers(store, "in", 1000)
    child = python(f"""
        store = sf.Store("test.ss", durability="written")
        def forever(work):
            def run():
                while True:
                    work()
            threading.Thread(target=run, daemon=True).start()
        app = sf.App("app", shutdown_timeout=0.01)
        entered = threading.Event()
        @app.file("test.ss").subscribe("in")
        def endless(record, context):
            entered.set()
            while True:
                {busy}
        forever(app.run)
        entered.wait()
        forever(lambda: store.append("other", "x"))
        forever(lambda: list(store.read("in")))
        forever(lambda: list(store.read("none", follow=True)))
        forever(lambda: sf.verify(store, progress=lambda *done: time.sleep(0.001)))
        class Lingers:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        # This gives each thread the time to ask for the GIL while Python is being taken down.
        sys.modules["lingers"] = Lingers()
    """)
    assert output_of(child) == ""


def test_a_store_is_collected_or_closed_inside_its_own_log_line(python):
    child = python("""
        import logging
        stores, seen = [sf.Store("test.ss", durability="written")], threading.Event()
        class Drops(logging.Handler):
            def emit(self, record):
                try:
                    stores.pop().close()
                except sf.InvalidArgumentError:
                    print("refused")
                seen.set()
        logging.getLogger("streamfile").addHandler(Drops())
        logging.getLogger("streamfile").setLevel("INFO")
        stores[0].append("k", "x")
        os.rename("test.ss", "moved.ss")
        seen.wait()
    """)
    assert output_of(child) == "refused\n"
