import enum
import signal
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NewType
from uuid import UUID

import pytest
import streamfile as sf
from support import append_numbers, eventually, output_of, payloads


class Size(enum.StrEnum):
    SMALL = "small"


@dataclass
class Name:
    name: str


@dataclass
class Part:
    name: str
    parts: list["Part"] = field(default_factory=list)


@dataclass
class Order:
    id: int
    price: float
    part: Part | None = None
    size: Size = Size.SMALL
    state: Literal["new", "paid"] = "new"
    at: datetime | None = None


def handler_of(annotation, seen):
    def handle(message):
        seen.append(message)

    handle.__annotations__["message"] = annotation
    return handle


def test_a_retry_and_then_an_ack_publish_once(store, app, file):
    store.append("orders", b'{"id": 7}')

    @file.subscribe("orders", max_attempts=3, dead_letter="orders.dead")
    def ship(order: dict, context: sf.Context):
        context.publish("shipments", order, headers={"attempt": str(context.attempt)})
        if context.attempt == 1:
            return sf.retry_after(0.01)

    app.run()
    (shipment,) = store.read("shipments")
    assert (shipment.payload, shipment.headers) == (b'{"id":7}', {"attempt": "2"})
    (stats,) = app.stats()
    assert (stats.name, stats.state, stats.acked, stats.retried) == ("app.orders", "ended", 1, 1)
    assert [record.retry_for for record in store.read("orders")] == [None, "app.orders"]


@pytest.mark.parametrize(
    ("annotation", "payload", "message"),
    [
        (bytes, b"\xff", b"\xff"),
        (str, "é", "é"),
        ("dict[str, int]", b'\xef\xbb\xbf{"a": 1}\r\n', {"a": 1}),
        (Size, Size.SMALL, Size.SMALL),
        (list[NewType("Id", UUID)], [UUID(int=1)], [UUID(int=1)]),
        (Name | Part, Part("a", [Part("b")]), Part("a", [Part("b")])),
        (Part | Name | None, b"null", None),
        (list[int | None], b"[1, null]", [1, None]),
        (
            "Order",
            b'{"id": 1, "price": 2, "new": 0, "part": {"name": "a", "parts": [{"name": "b"}]},'
            b' "size": "small", "state": "paid", "at": "2030-01-02T03:00:00Z"}',
            Order(
                1, 2, Part("a", [Part("b")]), state="paid", at=datetime(2030, 1, 2, 3, tzinfo=UTC)
            ),
        ),
    ],
)
def test_the_annotation_chooses_the_message(app, file, annotation, payload, message):
    seen = []
    file.subscribe("in")(handler_of(annotation, seen))
    with sf.TestApp(app) as test:
        test.publish("in", payload)
    assert seen == [message]


@pytest.mark.parametrize(
    ("annotation", "payload", "words"),
    [
        (str, b"\xff", "UnicodeDecodeError"),
        (dict, b"{", "JSONDecodeError"),
        (dict, b"[]", "the payload is an array, and must be an object"),
        (list, b"[" * 100_000, "RecursionError"),
        (Order, b'{"price": 1}', "the payload lacks 'id'"),
        (Order, b'{"id": true, "price": 1}', "['id'] is true or false, and must be a whole"),
        (Order, b'{"id": 1, "price": 1, "state": "odd"}', "['state'] must be one of"),
    ],
    ids=range(7),
)
def test_what_does_not_decode_is_a_dead_letter(store, app, file, annotation, payload, words):
    store.append("in", payload)
    seen = []
    file.subscribe("in", max_attempts=5, dead_letter="dead")(handler_of(annotation, seen))
    app.run()
    (letter,) = store.read("dead")
    assert words in letter.headers["x-dead-letter-error"]
    assert (seen, app.stats()[0].undecodable) == ([], 1)


def test_a_handler_without_an_annotation_gets_the_record_or_what_decode_makes(app, file):
    records, numbers = [], []
    file.subscribe("in", name="a")(records.append)
    file.subscribe("in", name="b", decode=int)(lambda number, into=numbers: into.append(number))
    with sf.TestApp(app) as test:
        test.publish("in", "7")
    assert (payloads(records), numbers) == ([b"7"], [7])


@pytest.mark.parametrize("error", [KeyError("id"), SystemExit(3), ValueError("\ud800")], ids=repr)
def test_the_traceback_is_logged_and_its_last_line_is_in_the_dead_letter(
    store, app, file, caplog, error
):
    store.append("in", "x")

    @file.subscribe("in", max_attempts=2, dead_letter="dead", backoff=sf.Backoff(initial=0.001))
    def fragile(message: str, context):
        context.publish("out", message)
        raise error

    app.run()
    (letter,) = store.read("dead")
    line = f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode()
    assert letter.headers["x-dead-letter-error"] == line
    assert caplog.text.count("Traceback") == 2 and "in fragile" in caplog.text
    assert {record.subscription for record in caplog.records} == {"app.in"}
    assert list(store.read("out")) == []


def test_each_outcome_reaches_the_runtime(app, file):
    answers = [
        sf.postpone(timedelta(hours=1)),
        sf.retry().because("busy"),
        sf.retry_after(60),
        sf.dead_letter("hopeless"),
        sf.drop(),
        sf.ack(),
    ]
    left = list(answers)
    file.subscribe("in", max_attempts=9, dead_letter="dead")(lambda record: left.pop(0))
    with sf.TestApp(app) as test:
        for _ in range(3):
            test.publish("in", "x")
            test.advance(timedelta(hours=2))
        assert test.outcomes("in") == answers
        assert [one.attempt for one in test.deliveries("in")] == [1, 1, 2, 3, 1, 1]
        assert test.published("dead")[0].headers["x-dead-letter-reason"] == "hopeless"


def test_an_answer_that_is_no_outcome_fails_the_attempt(app, file):
    file.subscribe("in", max_attempts=1)(lambda record: False)
    with sf.TestApp(app) as test:
        test.publish("in", "x")
        assert "must return None or an Outcome, not bool" in test.outcomes("in")[0].reason


def test_values_change_with_the_ack_however_many_workers_compete(store, app, file):
    append_numbers(store, "in", 200)
    store.set("old/1", "x")

    @file.subscribe("in", workers=4)
    def add(number: int, context: sf.Context):
        context.set("sum", int(context.get("sum") or 0) + number)
        for value in context.scan("old/"):
            context.require(value.name, "x")
            context.erase(value.name)

    app.run()
    assert [(value.name, value.value) for value in store.scan()] == [("sum", b"20100")]


def test_a_handler_seeks_and_publishes_to_another_file(tmp_path, store, app, file):
    append_numbers(store, "in", 4)
    other = app.file(tmp_path / "other.ss")

    @file.subscribe("in", name="mover")
    def move(number: int, context: sf.Context):
        context.publish("ids", f"{context.subscription} {context.id}", to=other)
        if number == 1:
            context.seek(4)

    app.run()
    origin = sf.summary(store).id
    with sf.Store(tmp_path / "other.ss") as copy:
        assert payloads(copy.read()) == [f"mover {origin}/in/{n}".encode() for n in (1, 4)]


def test_a_batch_handler_answers_for_the_messages_that_decode(app, file):
    @file.subscribe("in", batch=(4, 60), max_attempts=1)
    def handle(numbers: list[int], contexts: list[sf.Context]):
        for number, context in zip(numbers, contexts, strict=True):
            context.publish("out", number)
        return [sf.drop() if number == 2 else None for number in numbers]

    with sf.TestApp(app) as test:
        for payload in ["1", "junk", "2", "3", "4"]:
            test.publish("in", payload)
        assert [one.kind for one in test.outcomes("in")] == ["ack", "undecodable", "drop", "ack"]
        test.advance(61)
        assert payloads(test.published("out")) == [b"1", b"2", b"3", b"4"]


@pytest.mark.parametrize("second", ["2", "junk"])
def test_too_few_outcomes_fail_the_whole_batch(app, file, second):
    @file.subscribe("in", batch=3, max_attempts=1)
    def handle(numbers: list[int]):
        return [None]

    with sf.TestApp(app, records=[("in", "1"), ("in", second), ("in", "3")]) as test:
        assert [one.kind for one in test.outcomes("in")] == ["exception"] * 3


def test_workers_run_at_once_in_their_order_and_keep_thread_locals(store, app, file):
    for key in "abc":
        append_numbers(store, f"in.{key}", 20)
    together = threading.Barrier(3, timeout=60)
    local = threading.local()
    seen, threads = {}, []

    @file.subscribe("in.*", workers=3, ordering="per_key", max_in_flight=(100, 2**20), priority=1)
    def handle(number: int, context):
        if not hasattr(local, "mark"):
            local.mark = threads.append(1)
        if number == 1:
            together.wait()
        seen.setdefault(context.record.key, []).append(number)

    app.run()
    assert list(seen.values()) == [list(range(1, 21))] * 3
    assert 3 <= len(threads) < 30


def test_settings_of_time_and_order(app, file):
    file.subscribe("limited", rate_limit=(1, timedelta(seconds=10)))(lambda record: None)

    @file.subscribe("ordered", retry_in_order=True, backoff=sf.Backoff(1, 3, factor=2, jitter=0))
    def flaky(number: int, context):
        return sf.retry() if number == 1 and context.attempt < 4 else None

    with sf.TestApp(app) as test:
        for key in ["limited", "ordered"]:
            test.publish(key, 1)
            test.publish(key, 2)
        test.advance(60)
        seconds = {
            key: [round(one.elapsed.total_seconds()) for one in test.deliveries(key)]
            for key in ["limited", "ordered"]
        }
    assert seconds == {"limited": [0, 10], "ordered": [0, 1, 3, 6, 6]}


def test_settings_of_where_to_read_and_of_failures(app, file):
    seen = []
    file.subscribe("in", replay=True, start_at=-1, visibility="written", spin=0.001)(seen.append)
    file.subscribe("in", name="a", on_exception="drop", skip_damage=True)(lambda record: 1 / 0)
    file.subscribe("in", name="b", on_undecodable="drop", decode=int)(print)
    file.subscribe("in", name="c", out_retry="again")(lambda record: sf.retry())
    with sf.TestApp(app, records=[("in", "x"), ("in", "y")]) as test:
        assert payloads(seen) == [b"y"]
        assert [stats.dropped for stats in app.stats()] == [0, 2, 2, 0]
        assert payloads(test.published("again")) == [b"x", b"y"]


def test_a_timeout_asks_the_handler_to_stop_and_discards_its_work(store, app, file):
    store.append("in", "x")

    @file.subscribe("in", timeout=0.05, max_attempts=1, dead_letter="dead")
    def slow(message: str, context):
        eventually(lambda: context.stop_requested)
        context.publish("out", message)

    app.run()
    assert [record.key for record in store.read()] == ["in", "dead"]


def test_middleware_and_hooks_run_in_order(app, file):
    calls = []

    def layer(name):
        def around(context, following):
            calls.append(name)
            return following(context)

        return around

    file.subscribe("in", use=[layer("own")])(lambda record: calls.append("handler"))
    file.subscribe("many", batch=2)(lambda records: calls.append("batch"))
    app.use(layer("app"))
    app.use_batch(layer("around"))
    app.on_start(lambda: calls.append("start"))
    app.on_stop(lambda: calls.append("last"))
    app.on_stop(lambda: calls.append("stop"))
    with sf.TestApp(app) as test:
        test.publish("in", "x")
        test.publish("many", "x")
    assert calls == ["start", "app", "own", "handler", "around", "batch", "stop", "last"]


@pytest.mark.parametrize("hook", ["on_start", "on_stop"])
def test_a_hooks_exception_reaches_the_caller(app, file, hook):
    file.subscribe("in")(print)
    getattr(app, hook)(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        app.run()


def test_a_coroutine_that_nothing_would_await_is_an_error(app, file):
    async def connect():
        pass

    app.on_start(lambda: connect())
    with pytest.raises(TypeError, match="must itself be `async def`"):
        app.run()


def test_mistakes_in_setting_up_are_named(app, file):
    def annotated(message: set[int]):
        pass

    with pytest.raises(TypeError, match="needs a key"):
        file.subscribe(print)
    with pytest.raises(TypeError, match="pass a function as `decode`"):
        file.subscribe("in")(annotated)
    with pytest.raises(TypeError, match="takes the message"):
        file.subscribe("in")(lambda: None)
    with pytest.raises(TypeError, match="workers must be an int"):
        file.subscribe("refused", workers="2")(print)
    with pytest.raises(TypeError, match="'untill'"):
        app.file("x.ss", untill="idle")
    file.subscribe("in", dead_letter="dead")(print)
    with pytest.raises(sf.InvalidArgumentError, match="app.in.*add max_attempts"):
        app.run()
    with pytest.raises(sf.InvalidArgumentError, match="only once"):
        app.start()


def test_a_forgotten_decorator_fails_the_start(app, file):
    file.subscribe("in")
    with pytest.raises(sf.InvalidArgumentError, match="@ missing"):
        app.run()


def test_subscriptions_start_and_stop_on_a_running_app(store, app):
    file = app.file(store, until="stopped")
    seen = []
    with app:
        subscription = file.subscribe("in")
        subscription(seen.append)
        file.publish("in", "1")
        eventually(lambda: seen)
        app.health()
        subscription.stop()
        file.publish("in", "2")
        assert [(one.lag, one.running) for one in sf.subscriptions(store)] == [(1, False)]
        subscription.start()
        eventually(lambda: len(seen) == 2)
        assert not app.finished
    with pytest.raises(sf.ClosedError):
        file.publish("in", "3")
    assert payloads(store.read("in")) == payloads(seen) == [b"1", b"2"]


def test_the_error_that_stops_a_subscription_is_raised(store, app, file):
    store.append("in", "x")
    file.subscribe("in", on_exception="stop")(lambda record: 1 / 0)
    with pytest.raises(sf.Error, match="ZeroDivisionError"):
        app.run()
    assert app.stats()[0].state == "failed"


def test_sigterm_stops_the_app_after_its_handler(store, python):
    store.append("in", "x")
    child = python("""
        app = sf.App("app")
        @app.file("test.ss").subscribe("in")
        def handle(record, context):
            print("handling")
            while not context.stop_requested:
                time.sleep(0.01)
        app.run()
        print(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
    """)
    assert child.stdout.readline() == "handling\n"
    child.send_signal(signal.SIGTERM)
    assert output_of(child) == "True\n"
    assert sf.subscriptions(store)[0].lag == 0


def test_an_app_is_a_stage_of_a_pipeline(python):
    child = python("""
        app = sf.App("stage")
        @app.stdio().subscribe("in", out_retry="in.retry")
        def shout(text: str, context):
            context.publish("out", text.upper())
        app.run()
    """)
    child.stdin.write("[in] hello\n")
    (line,) = output_of(child).splitlines()
    assert "| out |" in line and line.endswith("] HELLO")


def test_a_test_app_has_values_a_live_clock_and_a_limit(path, app, file):
    @file.subscribe("in")
    def again(text: str, context):
        if context.get("endless"):
            context.publish("in", text)
        return sf.retry_after(0.15) if text == "later" and context.attempt == 1 else None

    with sf.TestApp(app, live=True, values={"a": 1}, max_deliveries=50) as test:
        started = time.monotonic()
        test.publish("in", "later")
        test.advance(0.2)
        assert [one.kind for one in test.outcomes("in")] == ["retry_after", "ack"]
        assert time.monotonic() - started >= 0.15
        threading.Thread(target=file.publish, args=["in", "other"]).start()
        test.settle_until(lambda: len(test.outcomes("in")) == 3)
        assert test.store().get("a") == b"1"
        test.store().set("endless", 1)
        with pytest.raises(sf.LimitExceededError):
            test.publish("in", "x")
    assert not path.exists()
