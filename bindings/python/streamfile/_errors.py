"""The exceptions, one for each error code of the library."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from ._results import Loss


class Error(Exception):
    """The base of all errors of streamfile. The message says what failed and what to do next.

    A commit that fails with any of them but `OutcomeUnknownError` was not written.
    """

    #: The name of the error code in C++, such as "not_found".
    code: ClassVar[str] = "io"


class InvalidArgumentError(Error, ValueError):
    """A key, a name or a setting is not valid."""

    code = "invalid_argument"


class LimitExceededError(Error):
    """A payload, a value or a commit is too large."""

    code = "limit_exceeded"


class NotFoundError(Error):
    """There is no such file or subscription."""

    code = "not_found"


class AlreadyExistsError(Error):
    """A file already exists at the path of a new one."""

    code = "already_exists"


class PermissionDeniedError(Error):
    """Access to the file or its directory is denied."""

    code = "permission_denied"


class NotAFileError(Error):
    """The path names a directory, a pipe or a device."""

    code = "not_a_file"


class EmptyFileError(Error):
    """The file has no bytes."""

    code = "empty_file"


class ForeignFileError(Error):
    """The file is some other program's."""

    code = "foreign_file"


class NewerFormatError(Error):
    """A later streamfile wrote the file, in a way that this one cannot read."""

    code = "newer_format"


class ReadOnlyError(Error):
    """A write went through a store that was opened read-only."""

    code = "read_only"


class ClosedError(Error):
    """The object is closed, has outlived its handler, or was inherited through a fork."""

    code = "closed"


class TimedOutError(Error):
    """A wait ran out, for example for the write lock or for handlers to return."""

    code = "timeout"


class ConflictError(Error):
    """Someone else owns, or has changed, what the call relied on."""

    code = "conflict"


class NoSpaceError(Error):
    """The disk, a quota or the `max_bytes` of a retention policy is full."""

    code = "no_space"


class IoError(Error):
    """The system has failed in some other way."""

    code = "io"


class LossError(Error):
    """Records are gone. A reader that has raised this goes on after them if it is asked again."""

    #: Which records a reader could not return. It is `None` if no reader has raised the error.
    loss: "Loss | None" = None


class DamagedError(LossError):
    """Stored bytes are wrong or missing."""

    code = "damaged"


class FreedError(LossError):
    """Retention has freed the records, or they were lost before a repair."""

    code = "freed"


class OutcomeUnknownError(Error):
    """The commit may or may not have been made."""

    code = "outcome_unknown"


class LongWait(Exception):
    """A call has given up, with nothing written, so that the main thread can hear of signals.

    `_waiting.commit` catches it, so it never reaches a program.
    """


# These are in the order of `ErrorCode`.
_CLASSES = (
    InvalidArgumentError,
    LimitExceededError,
    NotFoundError,
    AlreadyExistsError,
    PermissionDeniedError,
    NotAFileError,
    EmptyFileError,
    ForeignFileError,
    NewerFormatError,
    ReadOnlyError,
    ClosedError,
    TimedOutError,
    ConflictError,
    NoSpaceError,
    IoError,
    DamagedError,
    FreedError,
    OutcomeUnknownError,
)


def from_code(code: int, message: bytes) -> Error:
    return _CLASSES[code](message.decode(errors="backslashreplace"))
