"""What a handler can do besides answering."""

from datetime import datetime
from typing import TYPE_CHECKING

from . import _core
from ._arguments import Duration, NewHeaders, Position, Text
from ._codec import encode
from ._handle import Handle
from ._records import Headers, Record
from ._results import NamedValue

if TYPE_CHECKING:
    from ._broker import Broker


class Context(Handle):
    """One delivery of one message.

    What is published or set through it lands in the commit that settles the message, exactly once,
    if the outcome is an ack or a drop. If the library refuses one of those calls, the attempt fails
    even if the handler catches the exception.

    Once the handler has returned, all but `record` and `headers` raise `ClosedError`.
    """

    __slots__ = ("_native", "record")

    # The compiled module makes contexts, by filling in these two.
    _native: _core.Context
    #: The message as it is stored.
    record: Record

    @property
    def headers(self) -> Headers:
        """The headers of the record."""
        return self.record.headers

    @property
    def attempt(self) -> int:
        """The number of this delivery, from 1."""
        return self._native.attempt()

    @property
    def id(self) -> str:
        """Names the message through all its retries. Use it as an idempotency key elsewhere."""
        return self._native.id()

    @property
    def subscription(self) -> str:
        """The subscription's name. It is empty in a replay."""
        return self._native.subscription()

    @property
    def stop_requested(self) -> bool:
        """Whether the handler should return soon: its app is stopping, or its `timeout` is up."""
        return self._native.stop_requested()

    def publish(
        self,
        key: str,
        payload: object,
        *,
        headers: NewHeaders | None = None,
        partition_key: Text | None = None,
        timestamp: datetime | None = None,
        idempotency_key: Text | None = None,
        expected_last: int | None = None,
        deliver_at: datetime | None = None,
        to: "Broker | None" = None,
    ) -> None:
        """Publishes a record with the settlement. `Store.append` describes the arguments.

        With `to`, the record goes to another broker, which gets it at least once.
        """
        options = headers, partition_key, timestamp, idempotency_key, expected_last, deliver_at
        publisher = None if to is None else to._publisher
        self._native.publish((key, encode(payload), *options), publisher)

    def get(self, name: Text) -> bytes | None:
        """Reads a value, with the changes that this call of the handler has made.

        If someone else changes the value before the message is settled, all that the handler did
        through its context is discarded. It is then called again, at the cost of no attempt.
        """
        return self._native.get(name)

    def scan(self, prefix: Text) -> list[NamedValue]:
        """Does `get` for all values whose names start with the prefix. Keep the list short."""
        return self._native.scan(prefix)

    def require(self, name: Text, value: object) -> None:
        """Raises `ConflictError` unless the value is this or, for `None`, absent."""
        self._native.require(name, None if value is None else encode(value))

    def set(self, name: Text, value: object, lifetime: Duration | None = None) -> None:
        """Sets a value with the settlement. It is gone once `lifetime` has passed."""
        self._native.set(name, encode(value), lifetime)

    def erase(self, name: Text) -> None:
        """Erases a value with the settlement."""
        self._native.erase(name)

    def seek(self, position: Position) -> None:
        """Moves the subscription to the position in this message's key, with the settlement."""
        self._native.seek(position)
