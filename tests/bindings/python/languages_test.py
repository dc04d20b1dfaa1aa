"""C++, Python and C share one file, while each of them is killed again and again."""

import json
import os
import random
import signal
import subprocess
import time

import streamfile as sf
from support import eventually, output_of

ORDERS = 3000
KILLS = 40

WORKER = """
    app = sf.App("shipping")
    @app.file("test.ss").subscribe("orders", shared=True, workers=2)
    def ship(order: dict, context: sf.Context):
        time.sleep(0.002)
        if order["id"] % 10 == 0 and context.attempt == 1:
            raise ValueError("not yet")
        context.publish("shipments", order, headers={"worker": os.environ["WORKER"]})
        context.set("shipped", int(context.get("shipped") or 0) + 1)
    app.run()
"""


def ids(store, key):
    return [json.loads(record.payload)["id"] for record in store.read(key)]


def test_each_order_is_shipped_and_invoiced_exactly_once(store, build, spawn, python):
    seed = int(os.environ.get("TORTURE_SEED", "1"))
    print(f"TORTURE_SEED={seed}")
    chance = random.Random(seed)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    starts = {
        "producer": lambda: spawn(build / "tools/ssctl", "append", "test.ss", "--input", "ndjson"),
        "a": lambda: python(WORKER, env=os.environ | {"WORKER": "a"}, **quiet),
        "b": lambda: python(WORKER, env=os.environ | {"WORKER": "b"}, **quiet),
        "consumer": lambda: spawn(build / "examples/invoicing/invoicing", "run", "test.ss"),
    }
    running = {name: start() for name, start in starts.items()}

    def send(first, last):
        for number in range(first, last + 1):
            order = {"key": "orders", "payload": f'{{"id":{number}}}'}
            line = json.dumps(order | {"idempotency_key": str(number)})
            print(line, file=running["producer"].stdin)
        running["producer"].stdin.flush()

    step = ORDERS // KILLS
    victims = [name for _ in range(KILLS // 4) for name in chance.sample(list(starts), 4)]
    for index, name in enumerate(victims):
        send(index * step + 1, (index + 1) * step)
        # The others are in the middle of these orders when the signal comes.
        if name != "producer":
            eventually(lambda count=index * step: int(store.get("last-invoice") or 0) > count)
        time.sleep(chance.uniform(0, 0.005))
        running[name].kill()
        assert running[name].wait() == -signal.SIGKILL
        running[name] = starts[name]()
        # A new producer cannot know what has landed, and sends all again.
        if name == "producer":
            send(1, (index + 1) * step)

    output_of(running.pop("producer"))
    eventually(lambda: int(store.get("last-invoice")) >= ORDERS)
    store.mark_end_of_stream()
    for child in running.values():
        output_of(child)

    every = list(range(1, ORDERS + 1))
    originals = [record for record in store.read("orders") if record.retry_for is None]
    assert [json.loads(record.payload)["id"] for record in originals] == every
    assert sorted(ids(store, "shipments")) == every
    assert ids(store, "invoices") == ids(store, "shipments")
    assert [int(record.headers["number"]) for record in store.read("invoices")] == every
    assert store.get("shipped") == store.get("last-invoice") == str(ORDERS).encode()
    assert {record.headers["worker"] for record in store.read("shipments")} == {"a", "b"}
    assert [(one.lag, one.waiting_retries) for one in sf.subscriptions(store)] == [(0, 0)] * 2
    assert sf.verify(store).damage == []
