import pickle
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import pytest
import streamfile as sf
from support import append_numbers, eventually, payloads

NOON = datetime(2030, 5, 6, 12, 0, 0, 123456, tzinfo=UTC)


@dataclass
class Order:
    id: int
    at: datetime


def test_a_record_comes_back_with_all_its_parts(store):
    appended = store.append(
        "orders",
        b"\0\xff",
        headers=[("Trace", "a1"), ("trace", "a2"), ("raw", b"\xfe")],
        partition_key="é",
        timestamp=NOON.astimezone(timezone(timedelta(hours=-7))),
        deliver_at=NOON + timedelta(days=1),
    )
    (record,) = store.read("orders")
    assert appended == sf.Appended(1, False)
    assert (record.key, record.sequence, record.payload) == ("orders", 1, b"\0\xff")
    assert (record.partition_key, record.timestamp) == ("é", NOON)
    assert record.deliver_at == NOON + timedelta(days=1)
    assert record.headers["TRACE"] == "a1"
    assert record.headers == {"Trace": "a1", "raw": "\udcfe"}
    assert pickle.loads(pickle.dumps(record)) == record

    store.append("copies", record, headers=record.headers)
    (copy,) = store.read("copies")
    assert (copy.payload, copy.headers.pairs) == (record.payload, record.headers.pairs)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("é", "é".encode()),
        (bytearray(b"a"), b"a"),
        (memoryview(b"abc")[1:], b"bc"),
        ({"a": [1, None, "é"]}, '{"a":[1,null,"é"]}'.encode()),
        (Order(7, NOON), b'{"id":7,"at":"2030-05-06T12:00:00.123456+00:00"}'),
    ],
)
def test_a_payload_is_encoded_by_its_type(store, value, stored):
    store.append("k", value)
    assert payloads(store.read("k")) == [stored]


def test_a_reader_starts_at_any_position(store):
    for hour in range(3):
        store.append("k", hour, timestamp=NOON + timedelta(hours=hour))
    expected = {"beginning": 3, "end": 0, 2: 2, -1: 1, NOON + timedelta(minutes=1): 2}
    assert {start: len(list(store.read("k", start_at=start))) for start in expected} == expected

    reader = store.read("k")
    assert next(reader).sequence == 1
    reader.seek(3)
    assert payloads(reader) == [b"2"]
    store.append("k", "later")
    assert payloads(reader) == [b"later"]


def test_a_reader_takes_a_pattern_or_several_keys(store):
    for key in ["a.1", "a.2", "b"]:
        store.append(key, key)
    assert payloads(store.read("a.*")) == [b"a.1", b"a.2"]
    assert payloads(store.read(["b", "a.1"])) == [b"a.1", b"b"]
    assert len(list(store.read())) == 3
    assert [(key.key, key.last) for key in store.keys("a.*")] == [("a.1", 1), ("a.2", 1)]


def test_many_keys_and_values_are_listed_in_order(store):
    names = [f"n.{number:06}" for number in range(100_000)]
    batch = sf.Batch()
    for name in names:
        batch.add(name, name)
        batch.set(name, name)
    store.commit(batch)
    assert [key.key for key in store.keys("*")] == names
    assert [value.value.decode() for value in store.scan("n.")] == names
    assert sorted(record.key for record in store.read()) == names


def test_a_follower_waits_until_the_end_of_the_stream(store):
    seen = []
    reader = store.read("k", follow=True)
    thread = threading.Thread(target=lambda: seen.extend(reader))
    thread.start()
    store.append("k", "1")
    eventually(lambda: seen)
    store.append("k", "2")
    store.mark_end_of_stream()
    thread.join()
    assert payloads(seen) == [b"1", b"2"]
    assert reader.at_end_of_stream


def test_a_follower_ends_at_its_timeout_or_when_it_is_closed(store):
    store.append("k", "1")
    reader = store.read("k", follow=True, timeout=timedelta(milliseconds=20))
    assert payloads(reader) == [b"1"]
    assert not reader.at_end_of_stream

    with store.read("k", start_at="end", follow=True) as endless:
        threading.Timer(0.3, endless.close).start()
        assert list(endless) == []
    with pytest.raises(sf.ClosedError):
        next(endless)


def test_a_reader_names_what_is_lost_and_goes_on(store):
    append_numbers(store, "k", 3)
    sf.purge(store, "k", before=3)
    reader = store.read("k", start_at=1)
    with pytest.raises(sf.FreedError) as raised:
        next(reader)
    assert raised.value.loss == sf.Loss(key="k", first=1, last=2)
    assert payloads(reader) == [b"3"]


def test_a_batch_lands_whole_or_not_at_all(store):
    store.set("balance", 100)
    batch = sf.Batch()
    assert not batch
    batch.require("balance", 100)
    batch.require("hold", None)
    batch.set("balance", 90)
    assert batch and len(batch) == 0
    batch.add("a", "x")
    batch.add("b", "y")
    assert store.commit(batch) == sf.Committed(sequences=[1, 1], duplicates=[])
    with pytest.raises(sf.ConflictError):
        store.commit(batch)
    assert store.get("balance") == b"90"
    assert payloads(store.read()) == [b"x", b"y"]
    batch.clear()
    assert batch.size_bytes == 0


def test_values_expire_and_can_be_erased(store):
    store.set("brief", b"1", lifetime=0.01)
    store.set("long", b"2", lifetime=timedelta(days=1))
    store.set("gone", b"3")
    store.erase("gone")
    eventually(lambda: store.get("brief") is None)
    (value,) = store.scan()
    assert value.name == "long"
    assert value.expires > datetime.now(UTC) + timedelta(hours=23)


def test_repeats_and_expected_sequences(store):
    assert not store.append("k", "1", idempotency_key="a", expected_last=0).duplicate
    assert store.append("k", "1", idempotency_key="a") == sf.Appended(1, True)
    with pytest.raises(sf.ConflictError):
        store.append("k", "2", expected_last=0)


def test_errors_have_a_class_for_each_code(tmp_path, path, store):
    (tmp_path / "empty").touch()
    (tmp_path / "foreign").write_text("some text")
    with sf.Store(path, read_only=True) as read_only:
        calls = {
            sf.InvalidArgumentError: lambda: store.append("no key", b""),
            sf.LimitExceededError: lambda: store.set("big", bytes(2**20 + 1)),
            sf.NotFoundError: lambda: sf.Store(tmp_path / "absent", must_exist=True),
            sf.AlreadyExistsError: lambda: sf.backup(store, path),
            sf.NotAFileError: lambda: sf.Store(tmp_path),
            sf.EmptyFileError: lambda: sf.Store(tmp_path / "empty"),
            sf.ForeignFileError: lambda: sf.Store(tmp_path / "foreign"),
            sf.ReadOnlyError: lambda: read_only.append("k", b""),
        }
        for kind, call in calls.items():
            with pytest.raises(sf.Error) as raised:
                call()
            assert type(pickle.loads(pickle.dumps(raised.value))) is kind


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"headers": {"a": 1}}, TypeError, "a header's value must be a str or bytes, not int"),
        ({"headers": "ab"}, TypeError, "headers must be a mapping"),
        ({"headers": iter([("a", "b")])}, TypeError, "headers must be a mapping"),
        ({"timestamp": 5}, TypeError, "timestamp must be a datetime"),
        ({"deliver_at": datetime.max}, ValueError, "deliver_at must be in the years"),
        ({"expected_last": -1}, ValueError, "expected_last must be from 0"),
        ({"expected_last": 2**64}, ValueError, "expected_last must be from 0"),
        ({"durability": "fast"}, ValueError, "one of 'written', 'durable'"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(store, options, kind, words):
    with pytest.raises(kind, match=words):
        store.append("k", b"", **options)
    assert list(store.read()) == []


def test_a_bad_path_or_option_creates_no_file(tmp_path):
    with pytest.raises(ValueError, match="NUL"):
        sf.Store(f"{tmp_path}/a\0b")
    with pytest.raises(ValueError, match="lock_timeout.*NaN"):
        sf.Store(tmp_path / "a", lock_timeout=float("nan"))
    with pytest.raises(TypeError, match="mapped must be True or False"):
        sf.Store(tmp_path / "a", mapped="no")
    assert list(tmp_path.iterdir()) == []


def test_options_reach_the_store(path):
    with sf.Store(path, compression="zstd", io_path="plain", durability="written") as store:
        store.append("k", bytes(100_000))
        store.health()
        assert store.io_path == "plain"
        assert sf.summary(store).stored_bytes < 1000


def test_a_stores_log_lines_go_to_logging(path, store, caplog):
    store.append("k", "1")
    path.rename(path.with_name("moved.ss"))
    store.health()
    eventually(lambda: "moved" in caplog.text)
    assert {record.name for record in caplog.records} == {"streamfile"}
