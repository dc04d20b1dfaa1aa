"""Print what a .ss file holds, as one JSON object. Follows docs/format.md.

Usage: read_ss.py FILE. Stops with status 1 at the first damage. Needs xxhash and zstandard.
"""

import json
import struct
import sys
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from time import time_ns
from typing import Any

import zstandard
from xxhash import xxh3_64_intdigest as H

MAGIC = b"\x89SSF\r\n\x1a\n"
PAGE, FIRST_FRAME = 4096, 12288
DATA, INDEX, TABLE, PAGES = range(4)
U32, U64, LEAST_TIME = 2**32 - 1, 2**64 - 1, -(2**63)

Json = dict[str, Any]
Entry = tuple[bytes, bytes | None]  # A name without a value is erased.
PageLink = tuple[int, int, int]  # A link holds an offset, a size and a checksum.
SortedRun = tuple[int, PageLink]  # A run has a height and a root.


@dataclass
class Block:
    key: bytes
    first: int
    count: int
    size: int
    latest: int
    offset: int


@dataclass
class Frame:
    kind: int
    checksum: int
    chain: int
    contents: int
    synced: int
    totals: list[int]
    blocks: list[Block]
    table: bytes
    entries: list[Entry]
    body: slice
    end: int
    time: int | None


class Unreadable(Exception):
    pass


def check(condition: object, problem: str) -> None:
    if not condition:
        raise Unreadable(problem)


def signed(value: int) -> int:
    return (value - LEAST_TIME & U64) + LEAST_TIME


@dataclass
class Cursor:
    data: bytes
    at: int = 0

    def more(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        check(self.at + size <= len(self.data), "a field runs past the bytes that are there")
        self.at += size
        return self.data[self.at - size : self.at]

    def uint(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.uint(1)
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise Unreadable("a varint is longer than 10 bytes")

    def varints(self, count: int) -> list[int]:
        return [self.varint() for _ in range(count)]

    def string(self) -> bytes:
        return self.take(self.varint())

    def step(self) -> int:
        value = self.varint()
        return (value >> 1) ^ -(value & 1)

    def entry(self) -> Entry:
        name, size = self.string(), self.varint()
        return name, self.take(size - 1) if size else None

    def page_link(self) -> PageLink:
        return self.varint(), self.varint(), self.uint(8)

    def sorted_run(self) -> SortedRun | None:
        if not (height := self.varint()):
            return None
        self.varints(2)
        self.string()
        return height, self.page_link()

    def blocks(self, key: bytes) -> Iterator[Block]:
        """The blocks that a run of the index, or a row, lists."""
        first, frame, latest = self.varint(), 0, 0
        for _ in range(self.varint()):
            distance, within, size, count = self.varints(4)
            count = count or self.varints(2)[1]  # A zero says that the block is ahead.
            frame, latest = frame + distance, signed(latest + self.step())
            yield Block(key, first, count, size, latest, frame + within)
            first += count

    def links(self) -> list[list[int]]:
        """The offset, size and last sequence of each tree."""
        return [self.varints(4)[:3] for _ in range(self.varint())]

    def sequence_set(self) -> list[range]:
        ranges = [range(self.varint())]
        for _ in range(self.varint()):
            start = ranges[-1].stop + self.varint()
            ranges.append(range(start, start + self.varint()))
        return ranges


@dataclass
class Key:
    next: int = 1
    floor: int = 1
    roots: list[list[int]] = field(default_factory=list)
    recent: list[Block] = field(default_factory=list)  # Blocks after those of the index.
    removed: bool = False


def passes(name: bytes, bloom: bytes) -> bool:
    h, m = H(name, 0), 8 * len(bloom)
    bits = [(h + i * (h >> 32) & U32) * m >> 32 for i in range(6)]
    return m == 0 or all(bloom[bit // 8] >> bit % 8 & 1 for bit in bits)


class File:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.keys: dict[bytes, Key] = defaultdict(Key)
        self.entries: dict[bytes, bytes] = {}
        slots = [
            data[at : at + 112]
            for at in (PAGE, 2 * PAGE)
            if data.startswith(MAGIC, at) and self.sealed(at, 112, at)
        ]
        check(slots, "no sound slot: not a .ss file, or a damaged one")
        slot = max(slots, key=lambda slot: Cursor(slot, 56).uint(8))
        self.version, required, self.id, self.salt = struct.unpack_from("<8xII8x16sQ", slot)
        check(self.version in (1, 2) and not required, "unknown version or required feature")
        check(self.sealed(0, 56, 0) and data[:56] == slot[:56], "bad file header")
        synced, *totals, chain, replacement, checkpoint = struct.unpack_from("<3QIIQ", slot, 64)
        check(replacement != 2, "a compaction has replaced this file")
        self.end, self.chain, self.totals = FIRST_FRAME, 0, [0, 0]
        self.load(checkpoint)
        time = None  # That of the last frame, if a short frame may follow it.
        while True:
            check(self.end != synced or (self.chain, self.totals) == (chain, totals), "wrong slot")
            try:
                if time is not None and Cursor(data, self.end).uint(1) & 3 == 2:
                    frame = self.short_frame(time)
                else:
                    frame = self.frame(self.end)
                self.check_next(frame)
            except Unreadable as problem:
                check(self.end >= max([synced, *self.later_marks()]), f"at {self.end}: {problem}")
                break
            time = frame.time if frame.end // PAGE == self.end // PAGE else None
            self.apply(frame)

    def sealed(self, at: int, size: int, seed: int) -> bool:
        """Whether these bytes end with their own checksum."""
        part = self.data[at : at + size]
        return part[-8:] == struct.pack("<Q", H(part[:-8], seed))

    def marker(self, at: int) -> bytes:
        return struct.pack("<I", ((at ^ self.salt) * 0x9E3779B97F4A7C15 & U64) >> 32 | 1)

    def frame(self, at: int) -> Frame:
        outer = Cursor(self.data, at)
        check(outer.take(4) == self.marker(at), f"bad marker of the frame at {at}")
        checksum, head = outer.uint(8), Cursor(outer.string())
        check(checksum == H(self.data[at + 12 : outer.at], self.salt ^ at), f"bad frame at {at}")
        flags, chain, contents = head.uint(1), head.uint(4), head.uint(4)
        head.take(4 if flags & 8 else 0)
        time = head.uint(8) if flags & 16 else None
        unsynced, *totals = head.varints(3)
        kind, end, blocks, entries = flags & 3, outer.at, [], []
        for _ in range(head.varint() if kind == DATA else 0):
            key, (first, count, size) = head.string(), head.varints(3)
            if time is None:
                latest = head.uint(8)
            else:
                count, has = divmod(count, 4)
                latest = time + (head.step() if has & 1 else 0)
                head.varints(1 if has & 2 else 0)
            blocks.append(Block(key, first, count, size, signed(latest), end))
            end += size
        end += head.uint(4) if kind in (INDEX, PAGES) else 0
        head.varints(1 if kind == PAGES else 0)
        table = head.string() if kind == TABLE else b""
        while head.more():
            entries.append(head.entry())
        return Frame(
            kind,
            checksum,
            chain,
            contents,
            at - unsynced,
            totals,
            blocks,
            table,
            entries,
            slice(outer.at, end),
            end + (-end % PAGE if flags & 4 else 0),
            time,
        )

    def short_frame(self, time: int) -> Frame:
        """The short frame at the end of the log, after a frame that has this time."""
        head = Cursor(self.data, self.end)
        link, key, first, time = head.uint(4), head.string(), head.varint(), time + head.step()
        block = Cursor(self.data, head.at)
        contents = block.uint(8) & U32
        check(block.uint(1) == 0, "a short frame's block has flags")
        payload_size = Cursor(block.string()).varint() >> 4
        end = block.at + payload_size
        place = (self.end + end - head.at) * 0x9E3779B97F4A7C15 & U64
        seed = self.salt ^ (self.chain << 32 | contents) ^ place
        checksum = H(self.data[self.end + 4 : head.at], seed)
        check(link == (checksum << 2 | 2) & U32, f"bad short frame at {self.end}")
        blocks, body = [Block(key, first, 1, end - head.at, signed(time), head.at)], slice(0)
        return Frame(
            DATA, checksum, self.chain, contents, 0, self.totals, blocks, b"", [], body, end, time
        )

    def check_next(self, frame: Frame) -> None:
        check((frame.chain, frame.totals) == (self.chain, self.totals), "wrong chain or totals")
        check(frame.end <= len(self.data), "short frame")
        contents = H(self.data[frame.body], 0) if frame.kind in (INDEX, PAGES) else 0
        for block in frame.blocks:
            contents ^= self.block(block)[0] if block.size else 0
        check(contents & U32 == frame.contents, "the frame's body is not its own")

    def later_marks(self) -> Iterator[int]:
        for at in range(self.end, len(self.data)):
            if self.data.startswith(self.marker(at), at):
                try:
                    yield self.frame(at).synced
                except Unreadable:
                    continue

    def load(self, at: int) -> None:
        tables, newest = [], at
        while at:
            frame = self.frame(at)
            parent = Cursor(frame.table).varint()
            check(parent < at, f"bad parent of the table at {at}")
            tables.append(frame)
            at = parent
        if tables:
            doubt, runs = self.table_head(Cursor(tables[0].table))
            check(not any(doubt), "damage has left the file in doubt")
            self.load_runs(runs, newest)
        for frame in reversed(tables):
            self.table_head(table := Cursor(frame.table))
            while table.more():
                self.set_row(table.string(), table)
            self.set_entries(frame)
            self.end, self.chain, self.totals = frame.end, frame.checksum & U32, frame.totals

    def table_head(self, table: Cursor) -> tuple[list[int], list[SortedRun]]:
        """The sequences and entries in doubt, and the sorted runs."""
        doubt, runs = table.varints(5)[3:], []
        if self.version == 2:
            table.varints(8)
            table.take(8)
            table.varints(2)
            for _ in range(table.varint()):
                runs.append(table.sorted_run())
                if table.varints(2)[1]:  # The inputs of a merge count until it has ended.
                    table.string()
                    table.sorted_run()
        return doubt, [run for run in runs if run]

    def load_runs(self, runs: list[SortedRun], before: int) -> None:
        names: dict[bytes, bytes | None] = {}
        for height, root in reversed(runs):
            names.update(self.listed(root, height, before))
        for name, value in names.items():
            if value is None:
                continue
            if name.startswith(b"\0"):
                self.set_row(name[1:], Cursor(value))
            else:
                self.entries[name] = value

    def listed(self, link: PageLink, height: int, before: int) -> list[Entry]:
        """The names under a page, with their values or tombstones."""
        at, size, checksum = link
        page = Cursor(self.data[at : at + size])
        check(at + size <= before and H(page.data, 0) == checksum, f"bad page at {at}")
        prefix, rests = page.string(), [page.entry() for _ in range(page.varint())]
        entries = [(prefix + rest, value) for rest, value in rests]
        if not height:
            return entries
        copy = at + size + -(at + size) % PAGE
        check(self.data.startswith(page.data, copy), f"bad copy of the page at {at}")
        found: list[Entry] = []
        for last, value in entries:
            child = Cursor(value or b"")
            below = self.listed(child.page_link(), height - 1, at)
            check(below and below[-1][0] == last, f"wrong name in the page at {at}")
            if height == 1:
                bloom = child.data[child.at :]
                check(all(passes(name, bloom) for name, _ in below), f"bad filter at {at}")
            found += below
        return found

    def set_row(self, name: bytes, row: Cursor) -> None:
        following, floor, *_ = row.varints(7)
        roots, flags = row.links(), row.varint() if self.version == 2 else 0
        check(not flags & 8, f"the row of {name.decode()} was on a damaged page")
        blocks = list(row.blocks(name)) if flags & 1 else []
        self.keys[name] = Key(following, floor, roots, blocks, bool(flags & 16))

    def set_entries(self, frame: Frame) -> None:
        for name, value in frame.entries:
            if value is None:
                self.entries.pop(name, None)
            elif name.startswith(b"f"):
                key, fields = self.keys[name[1:]], Cursor(value)
                key.floor = max(key.floor, fields.varints(4)[0])
                key.next = max(key.next, key.floor)
                key.removed |= fields.more() and fields.varint() == 1
            else:
                self.entries[name] = value

    def apply(self, frame: Frame) -> None:
        if frame.kind == DATA:
            self.set_entries(frame)
            for block in frame.blocks:
                key = self.keys[block.key]
                key.recent.append(block)
                key.next, key.removed = block.first + block.count, False
            self.totals = [
                self.totals[0] + sum(block.count for block in frame.blocks),
                self.totals[1] + len(frame.entries),
            ]
        self.end, self.chain = frame.end, frame.checksum & U32

    def indexed(self, name: bytes, links: list[list[int]], before: int) -> Iterator[Block]:
        for at, size, last in links:
            if last < self.keys[name].floor:
                continue
            check(at + size <= before and self.sealed(at, size, H(name, at)), f"bad run at {at}")
            run = Cursor(self.data[at : at + size - 8])
            yield from self.indexed(name, run.links(), at)
            yield from run.blocks(name)

    def block(self, block: Block) -> tuple[int, int, Cursor, Cursor]:
        """The checksum, first timestamp, heads and payloads."""
        raw = Cursor(Cursor(self.data, block.offset).take(block.size))
        checksum, flags = raw.uint(8), raw.uint(1)
        lead = raw.varint() if flags & 1 else 0
        heads, sizes = (b"", raw.varints(2)) if flags & 2 else (raw.string(), [])
        prefix, body = raw.data[8 : raw.at], raw.data[raw.at :]
        seed = H(struct.pack("<QQq", block.first, block.count, block.latest), H(block.key, 0))
        check(checksum == H(body, H(prefix, seed)), f"bad block at {block.offset}")
        if sizes:
            check(sum(sizes) <= 2**26 + 2**18, f"oversized block at {block.offset}")
            stream = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
            plain = Cursor(stream.read(sum(sizes)))
            heads, body = plain.take(sizes[0]), plain.take(sizes[1])
        return checksum, block.latest - lead, Cursor(heads), Cursor(body)

    def records(self, name: bytes) -> Iterator[Json]:
        key = self.keys[name]
        expected = key.floor
        for block in [*self.indexed(name, key.roots, len(self.data)), *key.recent]:
            if block.first + block.count <= key.floor:
                continue
            check(
                max(block.first, key.floor) == expected
                and (block.size or block.latest == LEAST_TIME),
                f"{name.decode()} lost {expected}",
            )
            expected = block.first + block.count
            if not block.size:
                continue
            _, time, heads, payloads = self.block(block)
            for sequence in range(block.first, expected):
                size, flags = divmod(heads.varint(), 16)
                time = signed(time + (heads.step() if flags & 1 else 0))
                fields = [heads.string() if flags & flag else None for flag in (2, 4, 8)]
                payload = payloads.take(size)
                if sequence >= key.floor:
                    yield {
                        "key": name.decode(),
                        "sequence": sequence,
                        **describe_record(time, payload, *fields),
                    }
        check(expected == key.next, f"{name.decode()} lost {expected}")

    def named(self, prefix: bytes) -> list[tuple[bytes, Cursor]]:
        return [
            (name[len(prefix) :], Cursor(value))
            for name, value in sorted(self.entries.items())
            if name.startswith(prefix)
        ]


def is_text(*parts: bytes) -> bool:
    return all(part.decode(errors="ignore").encode() == part for part in parts)


def base64(data: bytes) -> str:
    return b64encode(data).decode()


def text_field(name: str, value: bytes) -> Json:
    return {name: value.decode()} if is_text(value) else {name + "_base64": base64(value)}


def timestamp(time: int) -> str:
    second = datetime(1970, 1, 1) + timedelta(seconds=time // 10**9)
    return f"{second.isoformat()}.{time % 10**9:09}Z"


def describe_record(
    time: int,
    payload: bytes,
    headers: bytes | None,
    partition_key: bytes | None,
    extension: bytes | None,
) -> Json:
    out: Json = {"timestamp": timestamp(time)}
    fields = Cursor(extension or b"\0")
    kind = fields.varint()
    if kind in (1, 2):
        fields.take(8)
        out["retry_for"] = fields.string().decode()
    elif kind == 4:
        fields.varint()
        out["deliver_at"] = timestamp(fields.uint(8))
    if partition_key is not None:
        out |= text_field("partition_key", partition_key)
    packed, pairs = Cursor(headers or b""), []
    while packed.more():
        pairs.append((packed.string(), packed.string()))
    if all(is_text(*pair) for pair in pairs):
        out["headers"] = {name.decode(): value.decode() for name, value in pairs}
    elif all(is_text(name) for name, _ in pairs):
        out["headers_base64"] = {name.decode(): base64(value) for name, value in pairs}
    else:
        out["headers_base64"] = [[base64(name), base64(value)] for name, value in pairs]
    return out | text_field("payload", payload)


def count_outside(ranges: list[range], sequences: list[int] | range) -> int:
    return sum(not any(sequence in part for part in ranges) for sequence in sequences)


def count_retries(file: File, identity: int) -> int:
    count = 0
    for _, page in file.named(b"sretry/%016x/" % identity):
        while page.more():
            page.varints(3)
            count += 1
    return count


def count_waits(file: File, identity: int) -> int:
    count = 0
    for _, page in file.named(b"swait/%016x/" % identity):
        while page.more():
            _, flags, _, _ = page.varints(4)
            page.varints((flags >> 2 & 3 == 2) + bool(flags & 32) + bool(flags & 64))
            count += 1
    return count


def with_pages(file: File, identity: int, key: bytes, settled: list[range]) -> list[range]:
    """Adds to a position the sequences that its `ssettled` pages hold."""
    pages = {
        int(number, 16): page.uint(64)
        for number, page in file.named(b"ssettled/%016x/%s/" % (identity, key))
    }
    ranges, bits = list(settled), 0
    for number in range(min(pages, default=0), max(pages, default=-1) + 1):
        bits = pages.get(number, -(bits >> 511 & 1))
        first = 512 * number
        ranges += [range(first + bit, first + bit + 1) for bit in range(512) if bits >> bit & 1]
    return ranges


def pattern_positions(
    file: File, name: bytes, identity: int
) -> Iterator[tuple[bytes, list[range]]]:
    """Yields each key that a subscription to a pattern reads, with its settled sequences."""
    selection = Cursor(file.entries[b"g" + name])
    pattern, left_out = selection.string(), []
    while selection.more():
        left_out.append(selection.string())
    for key in file.keys:
        if key in left_out or not fnmatchcase(key, pattern):
            continue
        if row := file.entries.get(b"skey/%016x/%s" % (identity, key)):
            fields = Cursor(row)
            fields.varint()
            yield key, fields.sequence_set()
        else:
            pin = Cursor(file.entries.get(b"q%s/%s" % (name, key), b"\1"))
            base = pin.varint()
            yield key, [range(pin.varint() if pin.more() else base)]


def describe_subscription(file: File, name: bytes, value: Cursor) -> Json:
    version, identity, subscribed = value.varint(), value.uint(8), value.string()
    check(version in (1, 2), "unknown version of a subscription")
    _, _, limit_or_start = value.varints(3)
    if version == 1:
        positions = [(subscribed, value.sequence_set())]
    else:
        check(limit_or_start == 0, "this program reads only patterns that start at the beginning")
        positions = list(pattern_positions(file, name, identity))
    lag = 0
    for key, settled in positions:
        state = file.keys.get(key, Key())
        lag += count_outside(
            with_pages(file, identity, key, settled), range(state.floor, state.next)
        )
    return {
        "name": name.decode(),
        "key": subscribed.decode(),
        "waiting_retries": max(count_retries(file, identity), count_waits(file, identity)),
        "lag": lag,
    }


def describe_policy(key: bytes, value: Cursor) -> Json:
    size, age, flags = value.varints(3)
    return {
        "key": key.decode() or None,
        "max_bytes": size or None,
        "max_age_ms": age or None,
        "consumed": bool(flags & 1),
        "discard_unread": bool(flags & 2),
    }


def describe_dead_letters(file: File, key: bytes, records: list[Json]) -> Json:
    value = Cursor(file.entries.get(b"sredrive/" + key, b"\1\1\0"))
    check(value.varint() == 1, "unknown version of a redrive")
    return {
        "key": key.decode(),
        "records": len(records),
        "not_redriven": count_outside(value.sequence_set(), [r["sequence"] for r in records]),
    }


def describe_values(file: File) -> Iterator[Json]:
    now = time_ns()
    for name, value in file.named(b"v"):
        lifetime = value.varint() * 10**6
        committed = signed(value.uint(8)) if lifetime else 0
        if not lifetime or abs(now - committed) < lifetime:
            yield {
                **text_field("name", name),
                **text_field("value", value.data[value.at :]),
                "expires": timestamp(signed(committed + lifetime)) if lifetime else None,
            }


def describe(file: File) -> Json:
    records = {name: list(file.records(name)) for name in sorted(file.keys)}
    return {
        "format": file.version,
        "id": file.id.hex(),
        "torn_tail_bytes": len(file.data[file.end :].rstrip(b"\0")),
        "keys": [
            {
                "key": name.decode(),
                "first": key.floor,
                "last": key.next - 1,
                "records": len(records[name]),
            }
            for name, key in sorted(file.keys.items())
            if file.version == 1 or (key.next > 1 and not key.removed)
        ],
        "subscriptions": [describe_subscription(file, *entry) for entry in file.named(b"ssub/")],
        "retention": [describe_policy(*entry) for entry in file.named(b"r")],
        "dead_letters": [
            describe_dead_letters(file, key, records.get(key, [])) for key, _ in file.named(b"k")
        ],
        "records": [record for of_key in records.values() for record in of_key],
        **({"values": list(describe_values(file))} if file.version == 2 else {}),
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(json.dumps(describe(File(Path(sys.argv[1]).read_bytes())), indent=2))
    except (Unreadable, OSError, zstandard.ZstdError) as error:
        sys.exit(f"{sys.argv[1]}: {error}")
