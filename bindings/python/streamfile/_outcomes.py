"""What a handler answers."""

from dataclasses import dataclass, replace
from datetime import timedelta

from ._arguments import Duration, seconds

# The library shortens any longer delay to about this, and a `timedelta` cannot be infinite.
_LONGEST_SECONDS = timedelta(days=36525).total_seconds()


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a delivery ended. Handlers make one with `ack`, `retry` and the functions beside them.

    `kind` is then the name of that function, or "postponed". Only the runtime gives the kinds
    "undecodable", "exception", "crashed", "abandoned" and "timed_out".
    """

    kind: str
    delay: timedelta = timedelta()
    reason: str = ""

    def because(self, reason: object) -> "Outcome":
        """Returns the same outcome with a reason, which is logged and goes into a dead letter."""
        return replace(self, reason=str(reason).encode(errors="backslashreplace").decode())


ACK = Outcome("ack")


def _delay(value: Duration) -> timedelta:
    return timedelta(seconds=min(max(seconds(value, "delay"), 0), _LONGEST_SECONDS))


def ack() -> Outcome:
    """The message is done, and what the handler published is kept. Returning `None` is the same."""
    return ACK


def drop() -> Outcome:
    """The message is done, and is counted as dropped. What the handler published is kept."""
    return Outcome("drop")


def retry() -> Outcome:
    """Delivers the message again after the back-off, or gives it up after its last attempt."""
    return Outcome("retry")


def retry_after(delay: Duration) -> Outcome:
    """Does `retry`, but with this delay. The wait survives a crash."""
    return Outcome("retry_after", _delay(delay))


def postpone(delay: Duration) -> Outcome:
    """Delivers the message again after the delay, at the cost of no attempt."""
    return Outcome("postponed", _delay(delay))


def dead_letter(reason: object) -> Outcome:
    """Gives the message up at once. It goes to the dead-letter key, if there is one."""
    return Outcome("dead_letter").because(reason)
