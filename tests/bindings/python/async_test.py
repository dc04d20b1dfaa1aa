import asyncio
import contextvars
import threading
from unittest import mock

import pytest
import streamfile as sf
from support import append_numbers, output_of, payloads


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def test_handlers_run_on_the_callers_loop_as_many_at_once_as_workers(store, app, file):
    append_numbers(store, "in", 150)
    variable = contextvars.ContextVar("variable")
    together = asyncio.Barrier(50)
    places, counts, running = set(), [], set()

    @file.subscribe("in", workers=50)
    async def handle(number: int, context):
        places.add((asyncio.get_running_loop(), threading.current_thread(), variable.get()))
        running.add(number)
        counts.append(len(running))
        await together.wait()
        running.remove(number)
        context.publish("out", number)

    async def main():
        variable.set("mine")
        await app.run_async()
        assert places == {(asyncio.get_running_loop(), threading.main_thread(), "mine")}

    run(main())
    assert max(counts) == 50
    assert sorted(map(int, payloads(store.read("out")))) == list(range(1, 151))


def test_a_timeout_cancels_the_task(store, app, file, caplog):
    store.append("in", "x")
    cancelled = []

    @file.subscribe("in", timeout=0.05, max_attempts=20, backoff=sf.Backoff(0.001, 0.05))
    async def handle(message: str, context):
        context.publish("out", context.attempt)
        try:
            # Until one task has been cancelled, no attempt ends by itself.
            await asyncio.sleep(0 if cancelled else 3600)
        except asyncio.CancelledError:
            cancelled.append(context.attempt)
            raise

    app.run()
    assert (cancelled[0], len(list(store.read("out")))) == (1, 1)
    assert app.stats()[0].timeouts >= 1
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("error", [TimeoutError("mine"), SystemExit("mine")], ids=repr)
def test_an_exception_goes_to_the_log_and_the_dead_letter(store, app, file, caplog, error):
    store.append("in", "x")

    @file.subscribe("in", timeout=60, max_attempts=1, dead_letter="dead")
    async def fragile(message: str):
        raise error

    run(app.run_async())
    (letter,) = store.read("dead")
    assert letter.headers["x-dead-letter-error"] == f"{type(error).__name__}: mine"
    assert "in fragile" in caplog.text


def test_cancelling_the_app_lets_a_handler_finish_and_runs_hooks(store, app, file):
    append_numbers(store, "in", 2)
    entered, calls = asyncio.Event(), []

    @file.subscribe("in")
    async def handle(number: int, context):
        entered.set()
        while not context.stop_requested:
            await asyncio.sleep(0.001)

    @app.on_stop
    async def farewell():
        calls.append(await file.publish_async("out", "bye"))

    async def main():
        task = asyncio.create_task(app.run_async())
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    run(main())
    assert (sf.subscriptions(store)[0].lag, calls) == (1, [sf.Appended(1)])


def test_a_handler_that_outlasts_the_shutdown_is_cancelled(store, path):
    store.append("in", "x")
    app = sf.App("app", shutdown_timeout=0.05)
    cancelled = []

    @app.file(path).subscribe("in")
    async def handle(message: str):
        app.request_stop()
        try:
            await asyncio.sleep(3600)
        finally:
            cancelled.append(message)

    async def main():
        with pytest.raises(sf.TimedOutError):
            await app.run_async()
        assert cancelled == ["x"]

    run(main())
    assert sf.subscriptions(store)[0].lag == 1


def test_a_handler_stops_its_own_subscription_but_cannot_wait_for_its_app(store, path):
    store.append("in", "x")
    app = sf.App("app", shutdown_timeout=3600)
    subscription = app.file(path).subscribe("in")

    @subscription
    async def handle(message: str):
        await asyncio.to_thread(subscription.stop)
        with pytest.raises(sf.InvalidArgumentError, match="request_stop"):
            app.stop()

    run(app.run_async())
    assert (app.stats()[0].acked, sf.subscriptions(store)[0].lag) == (1, 0)


@pytest.mark.parametrize("ending", ["pass", "loop.close(); time.sleep(0.3)"])
def test_a_loop_that_ends_under_the_app_costs_no_attempt(store, python, ending):
    append_numbers(store, "in", 100)
    child = python(f"""
        app = sf.App("app", shutdown_timeout=3600)
        loop = asyncio.new_event_loop()
        @app.file("test.ss").subscribe("in", max_attempts=1, dead_letter="dead")
        async def handle(number: int):
            if number == 2:
                loop.stop()
        @app.on_stop
        async def farewell():
            pass
        task = loop.create_task(app.run_async())
        loop.run_forever()
        {ending}
    """)
    output_of(child)
    assert (sf.dead_letters(store), sf.subscriptions(store)[0].lag >= 98) == ([], True)


def test_an_app_is_running_inside_async_with(app, path):
    file = app.file(path)
    handler = mock.AsyncMock(return_value=None)
    file.subscribe("in")(handler)

    async def main():
        async with app:
            await file.publish_async("in", "x")
            while not handler.await_count:
                await asyncio.sleep(0.001)

    run(main())
    assert [(stats.state, stats.acked) for stats in app.stats()] == [("ended", 1)]


def test_a_batch_handler_and_a_test_app_take_async_functions(app, file):
    @file.subscribe("in", batch=10)
    async def handle(numbers: list[int], contexts):
        await asyncio.sleep(0)
        contexts[0].publish("out", sum(numbers))

    with pytest.raises(sf.InvalidArgumentError, match="run_async"):
        app.start()
    with sf.TestApp(app, records=[("in", 1), ("in", 2)]) as test:
        assert payloads(test.published("out")) == [b"3"]


def test_many_followers_wait_beside_a_publisher(store):
    async def follow(key):
        return [record.payload async for record in store.read(key, follow=True)]

    async def main():
        keys = [f"k.{number}" for number in range(50)]
        followers = asyncio.gather(*map(follow, keys))
        await asyncio.gather(*(store.append_async(key, key) for key in keys))
        batch = sf.Batch()
        batch.add("k.0", "last")
        await store.commit_async(batch)
        store.mark_end_of_stream()
        assert await followers == [[b"k.0", b"last"]] + [[key.encode()] for key in keys[1:]]

    run(main())


def test_a_follower_that_is_cancelled_again_and_again_loses_nothing(store):
    reader = store.read("k", follow=True)
    writer = threading.Thread(target=append_numbers, args=[store, "k", 3000])

    async def main():
        sequences = []
        writer.start()
        while len(sequences) < 3000:
            step = asyncio.ensure_future(anext(reader))
            await asyncio.sleep(0)
            if not step.cancel():
                sequences.append(step.result().sequence)
            await asyncio.wait([step])
        return sequences

    assert run(main()) == list(range(1, 3001))
    writer.join()
