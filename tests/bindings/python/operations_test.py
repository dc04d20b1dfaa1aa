import threading
from datetime import UTC, datetime, timedelta

import pytest
import streamfile as sf
from support import ROOT, append_numbers, eventually, payloads


def consume(store, answer, **settings):
    """Runs the subscription "s" on the key "in" until it has answered each record."""
    app = sf.App("app")
    app.file(store, until="stopped").subscribe("in", name="s", **settings)(lambda record: answer)
    with app:
        eventually(lambda: app.stats()[0].state == "running" and app.stats()[0].lag == 0)


def test_dead_letters_are_traced_and_sent_back(store):
    append_numbers(store, "in", 4)
    consume(store, sf.dead_letter("no"), max_attempts=1, dead_letter="dead")
    assert sf.dead_letters(store) == [sf.DeadLetterInfo(key="dead", records=4, not_redriven=4)]
    trace = sf.trace(store, "in/1")
    assert [record.kind for record in trace.records] == ["original", "dead_letter"]
    assert [standing.state for standing in trace.standings] == ["given_up"]

    with pytest.raises(sf.InvalidArgumentError, match="empty"):
        sf.redrive(store, "dead", sequences=[])
    assert sf.redrive(store, "dead", to="elsewhere", dry_run=True).sent[0].letters == 4
    redriven = sf.redrive(store, "dead", sequences=[1, range(3, 4)])
    assert redriven.sent == [sf.Route(key="in", subscription="s", letters=2)]
    assert payloads(store.read("in", start_at=5)) == [b"1", b"3"]
    assert sf.overview(store).dead_letters[0].not_redriven == 2
    assert sf.oldest_unsettled(store, "s") <= datetime.now(UTC)


def test_a_subscription_is_controlled_from_outside(store):
    append_numbers(store, "in", 4)
    consume(store, sf.retry_after(3600).because("busy"))
    first, _ = sf.list_waiting(store, "s", limit=2)
    assert (first.sequence, first.attempts, first.reason, first.error) == (1, 1, "retry", "busy")
    assert first.due > datetime.now(UTC) + timedelta(minutes=59)

    assert sf.cancel_waiting(store, "s", sequences=range(1, 3)) == 2
    assert sf.hurry_waiting(store, "s") == 2
    assert [sf.pause(store, "s"), sf.pause(store, "s")] == [True, False]
    assert sf.subscriptions(store)[0].paused
    assert sf.resume(store, "s")
    moved = sf.seek(store, "s", 2)
    assert (moved.from_sequence, moved.to_sequence) == (5, 2)
    assert sf.unsubscribe(store, "s").lag == 3
    with pytest.raises(sf.NotFoundError):
        sf.pause(store, "s")


def test_retention_and_purging(store):
    for key in "abc":
        append_numbers(store, key, 3)
    sf.set_retention(store, max_age=timedelta(days=1), discard_unread=True)
    sf.set_retention(store, "a", max_bytes=2**20)
    policies = sf.retention(store)
    assert policies.file == sf.Retention(max_age=timedelta(days=1), discard_unread=True)
    assert policies.keys == {"a": sf.Retention(max_bytes=2**20)}
    assert [use.key for use in sf.overview(store).policies] == ["", "a"]
    sf.clear_retention(store, "a")
    sf.apply_retention(store)
    assert sf.retention(store).keys == {}

    assert sf.purge(store, "*", dry_run=True).records == 9
    assert sf.purge(store, "a").records == sf.remove_key(store, "b").records == 3
    sf.compact(store)
    keys = sf.info(store).keys
    assert [(key.key, key.records, key.latest is None) for key in keys] == [
        ("a", 0, True),
        ("c", 3, False),
    ]


def test_damage_is_found_and_repaired(tmp_path, path):
    with sf.Store(path) as store:
        for payload in ["first", "victim", "last"]:
            store.append("k", payload)
    path.write_bytes(path.read_bytes().replace(b"victim", b"vactim"))
    with sf.Store(path, read_only=True) as store:
        assert sf.verify(store).damage
        with pytest.raises(sf.DamagedError):
            list(store.read("k"))
        repaired = sf.repair(store, tmp_path / "repaired.ss")
    assert (repaired.saved_records, repaired.lost) == (2, [sf.Loss(key="k", first=2, last=2)])


def test_a_progress_function_that_raises_ends_the_operation(tmp_path, store):
    for _ in range(20):
        store.append("k", bytes(2**20), durability="written")
    store.flush()
    calls = []

    def impatient(done, total):
        calls.append(done < total)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        sf.backup(store, tmp_path / "copy.ss", progress=impatient)
    assert (calls, list(tmp_path.glob("*copy*"))) == ([True], [])
    sf.backup(store, tmp_path / "copy.ss")
    assert sf.restore(tmp_path / "copy.ss", tmp_path / "new.ss").moment is None


def test_an_operation_that_gives_up_leaves_the_store_healthy(store):
    for _ in range(20):
        store.append("k", bytes(2**20), durability="written")
    with pytest.raises(ZeroDivisionError):
        sf.compact(store, progress=lambda done, total: 1 / 0)
    store.health()
    store.append("k", "later")
    assert (sf.verify(store).damage, sf.summary(store).records) == ([], 21)


def test_a_file_is_converted_and_upgraded(tmp_path, path, store):
    append_numbers(store, "k", 2)
    assert sf.convert(path, tmp_path / "sea.ss", "seastreamer").records == 2
    old = tmp_path / "old.ss"
    old.write_bytes((ROOT / "tests/samples/v1/records.ss").read_bytes())
    with sf.Store(old) as upgraded:
        assert sf.summary(upgraded).format == 1
        sf.upgrade(upgraded)
        assert sf.summary(upgraded).format == 2


def test_a_replica_follows_until_it_is_stopped(tmp_path, path, store):
    store.append("k", "1")
    stop, statuses = threading.Event(), []
    options = {"interval": 0.01, "stop": stop, "on_status": statuses.append}
    thread = threading.Thread(target=sf.replicate, args=[path, tmp_path / "place"], kwargs=options)
    thread.start()
    eventually(lambda: any(status.restorable for status in statuses))
    store.append("k", "2")
    stop.set()
    thread.join()
    last = sf.restorable(tmp_path / "place").spans[-1].last
    assert sf.restore(tmp_path / "place", tmp_path / "new.ss").moment == last
    with sf.Store(tmp_path / "new.ss") as restored:
        assert payloads(restored.read()) == [b"1", b"2"]
