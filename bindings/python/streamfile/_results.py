"""What the library reports. Each class has the fields of the C++ struct of the same name."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ._errors import Error
from ._outcomes import Outcome
from ._records import Record


@dataclass(frozen=True, kw_only=True)
class Committed:
    """The sequences of a commit's records, and the indexes of those that were repeats."""

    sequences: list[int]
    duplicates: list[int]


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    """A key. `first` is the oldest sequence that is kept, and `latest` bounds its timestamps."""

    key: str
    first: int
    last: int
    records: int
    stored_bytes: int
    latest: datetime | None


@dataclass(frozen=True, kw_only=True)
class NamedValue:
    """A value that a scan has found, and when its lifetime ends."""

    name: str
    value: bytes
    expires: datetime | None


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The sequences of a key that are gone, with both ends. The key is empty if it is unknown."""

    key: str
    first: int
    last: int


@dataclass(frozen=True, kw_only=True)
class SubscriptionStats:
    """The state of a subscription of this app, and its counters since the app started."""

    name: str
    key: str
    state: Literal["standby", "running", "paused", "ended", "failed"]
    error: Error | None
    acked: int
    dropped: int
    retried: int
    dead_lettered: int
    discarded: int
    postponed: int
    exceptions: int
    undecodable: int
    timeouts: int
    lost: int
    refused: int
    lag: int
    waiting_retries: int
    in_flight: int
    handler_calls: int
    handler_time: timedelta
    reruns: int


@dataclass(frozen=True, kw_only=True)
class TestDelivery:
    """A settled delivery under `TestApp`. `elapsed` counts from the start of the test."""

    # Or pytest would take the class for a test, by its name.
    __test__ = False

    subscription: str
    record: Record
    attempt: int
    outcome: Outcome
    elapsed: timedelta


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """A file's sizes and keys, and a sentence for each fault that its index shows."""

    kind: Literal["streamfile", "seastreamer"]
    format: int
    id: str
    size_bytes: int
    disk_bytes: int
    written_bytes: int
    durable_bytes: int
    torn_tail_bytes: int
    damage: list[str]
    keys: list[KeyInfo]
    key_count: int
    records: int
    stored_bytes: int


@dataclass(frozen=True, kw_only=True)
class Verified:
    """What `verify` has checked. `damage` has a sentence for each fault."""

    frames: int
    blocks: int
    records: int
    torn_tail_bytes: int
    damage: list[str]


@dataclass(frozen=True, kw_only=True)
class SubscriptionInfo:
    """A subscription as the file stores it. `lag` counts the records that it has not settled."""

    name: str
    key: str
    lag: int
    waiting_retries: int
    settled: int
    oldest_needed: int | None
    running: bool | None
    paused: bool


@dataclass(frozen=True, kw_only=True)
class WaitingMessage:
    """A message that waits for a time, with the attempts it has used and its last error."""

    subscription: str
    key: str
    sequence: int
    due: datetime
    attempts: int
    reason: Literal["retry", "postponed", "delay"]
    error: str


@dataclass(frozen=True, kw_only=True)
class TracedRecord:
    """One record of a message. A copy names the subscription that has made it."""

    kind: Literal["original", "retry_copy", "dead_letter", "redriven_copy"]
    key: str
    sequence: int
    timestamp: datetime
    deliver_at: datetime | None
    subscription: str
    attempts: int
    reason: str
    error: str


@dataclass(frozen=True, kw_only=True)
class MessageStanding:
    """Where a message stands with one subscription."""

    subscription: str
    state: Literal["unsettled", "waiting", "given_up", "settled"]
    key: str
    sequence: int
    wait: WaitingMessage | None


@dataclass(frozen=True, kw_only=True)
class Trace:
    """The records of a message that the file still holds, and where the message stands now."""

    id: str
    records: list[TracedRecord]
    standings: list[MessageStanding]
    damage: list[str]


@dataclass(frozen=True, kw_only=True)
class DeadLetterInfo:
    """A key that has received dead letters, and how many no redrive has dealt with."""

    key: str
    records: int
    not_redriven: int


@dataclass(frozen=True, kw_only=True)
class Route:
    """How many dead letters are for a key and a subscription. An empty name stands for all."""

    key: str
    subscription: str
    letters: int


@dataclass(frozen=True, kw_only=True)
class Redriven:
    """What `redrive` has sent, and what is stranded since its subscription would never get it."""

    sent: list[Route]
    stranded: list[Route]
    done_before: int
    other_records: int
    freed: int
    damage: list[str]


@dataclass(frozen=True, kw_only=True)
class Moved:
    """What `seek` has done. Under a pattern, both sequences are 0."""

    key: str
    from_sequence: int
    to_sequence: int
    cancelled_retries: int
    keys: int


@dataclass(frozen=True, kw_only=True)
class Unsubscribed:
    """What a subscription had left to do when it was removed."""

    key: str
    lag: int
    cancelled_retries: int


@dataclass(frozen=True, kw_only=True)
class Retention:
    """A policy that says which records may be freed. `set_retention` describes the fields."""

    max_bytes: int | None = None
    max_age: timedelta | None = None
    consumed: bool = False
    discard_unread: bool = False


@dataclass(frozen=True, kw_only=True)
class RetentionPolicies:
    """The file's policy, and those of single keys. The file's does not cover dead letters."""

    file: Retention
    keys: dict[str, Retention]
    dead_letter_keys: list[str]


@dataclass(frozen=True, kw_only=True)
class PolicyUse:
    """A policy, the space under it, and the subscription that holds it back, if any does."""

    key: str
    policy: Retention
    used_bytes: int
    needed_bytes: int
    held_back_by: str


@dataclass(frozen=True, kw_only=True)
class Overview:
    """All that `ssdump info` shows."""

    file: FileInfo
    subscriptions: list[SubscriptionInfo]
    policies: list[PolicyUse]
    dead_letters: list[DeadLetterInfo]


@dataclass(frozen=True, kw_only=True)
class Purged:
    """What `purge` or `remove_key` has freed."""

    keys: int
    records: int
    stored_bytes: int
    cancelled_messages: int


@dataclass(frozen=True, kw_only=True)
class Repaired:
    """What `repair` has saved, and what it could not."""

    saved_records: int
    lost: list[Loss]
    perhaps_lost: list[Loss]
    unplaced_records: int
    lost_state_changes: int


@dataclass(frozen=True, kw_only=True)
class Converted:
    """What `convert` has copied, and what the format of the copy could not keep."""

    records: int
    keys: int
    renumbered_records: int
    merged_keys: int
    rounded_times: int
    left_state: bool
    torn_tail_bytes: int
    damage: list[str]


@dataclass(frozen=True, kw_only=True)
class ReplicaStatus:
    """How far a replicator has come, and why its last attempt failed, if it did."""

    restorable: datetime | None
    behind: timedelta
    behind_bytes: int
    shipped_bytes: int
    failure: Error | None


@dataclass(frozen=True, kw_only=True)
class Restored:
    """The time of a restored file's last commit, and a sentence for each warning and fault."""

    moment: datetime | None
    warnings: list[str]
    damage: list[str]


@dataclass(frozen=True, kw_only=True)
class Span:
    """A stretch of time in which every commit can be restored."""

    timeline: str
    first: datetime
    last: datetime


@dataclass(frozen=True, kw_only=True)
class Restorable:
    """The moments that a replica can restore, and a sentence for each piece that it lacks."""

    spans: list[Span]
    damage: list[str]
