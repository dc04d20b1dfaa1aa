"""Turns values into payloads, and payloads into the type that a handler asks for."""

import dataclasses
import json
import operator
import types
import typing
from collections import abc
from collections.abc import Callable
from datetime import date, datetime
from enum import Enum
from typing import Any, Literal, TypeAlias
from uuid import UUID

from ._records import Record

#: Makes a value of some type from what `json.loads` has returned. Its second argument says where in
#: the payload that is, for the message of an error.
Builder: TypeAlias = Callable[[Any, str], Any]

_JSON_NAMES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    types.NoneType: "null",
}


def _plain(value: Any) -> object:
    """Returns something that `json` can write, in place of a value that it cannot."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"JSON has no form for {type(value).__name__}: turn it into a str or a list")


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)


def encode(value: object) -> bytes:
    """Leaves bytes as they are, and writes a `str` as UTF-8 and anything else as JSON."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Record):
        return value.payload
    return _ENCODER.encode(value).encode()


def decoder_for(annotation: Any) -> Callable[[Record], Any]:
    """Raises `TypeError` for a type that JSON cannot be turned into."""
    if annotation is Record:
        return lambda record: record
    if annotation is bytes:
        return operator.attrgetter("payload")
    if annotation is str:
        return lambda record: record.payload.decode()
    build = _builder_for(annotation, {})
    if isinstance(annotation, type) and issubclass(annotation, str):
        # `encode` takes the member of a `StrEnum` for the text that it is.
        return lambda record: build(record.payload.decode(), "the payload")
    return lambda record: build(json.loads(record.payload), "the payload")


def _expect(kind: type, value: Any, where: str) -> Any:
    if type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    raise ValueError(f"{where} is {_JSON_NAMES[type(value)]}, and must be {_JSON_NAMES[kind]}")


def _builder_for(annotation: Any, known: dict[type, Builder]) -> Builder:
    """`known` holds the builders of the dataclasses met so far, since one may contain itself."""
    kind: Any = typing.get_origin(annotation) or annotation
    parts = typing.get_args(annotation)
    if kind is Any or kind is object:
        return lambda value, _: value
    if kind is typing.Annotated:
        return _builder_for(parts[0], known)
    if hasattr(kind, "__supertype__"):
        return _builder_for(kind.__supertype__, known)
    if kind is typing.Union or kind is types.UnionType:
        return _union_builder([_builder_for(part, known) for part in parts])
    if kind is Literal:
        return lambda value, where: _one_of(parts, value, where)
    if parts and kind in (list, abc.Sequence):
        item = _builder_for(parts[0], known)
        return lambda value, where: [
            item(one, f"{where}[{index}]") for index, one in enumerate(_expect(list, value, where))
        ]
    if parts[:1] == (str,) and kind in (dict, abc.Mapping):
        member = _builder_for(parts[1], known)
        return lambda value, where: {
            name: member(one, f"{where}[{name!r}]")
            for name, one in _expect(dict, value, where).items()
        }
    if not parts and (kind in _JSON_NAMES or typing.is_typeddict(kind)):
        return lambda value, where: _expect(kind if kind in _JSON_NAMES else dict, value, where)
    if kind is datetime or kind is date:
        return lambda value, where: kind.fromisoformat(_expect(str, value, where))
    if kind is UUID:
        return lambda value, where: UUID(_expect(str, value, where))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return lambda value, _: annotation(value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return known.get(kind) or _dataclass_builder(kind, known)
    raise TypeError(f"JSON cannot be turned into {annotation!r}: pass a function as `decode`")


def _one_of(choices: tuple[object, ...], value: Any, where: str) -> Any:
    if value in choices:
        return value
    raise ValueError(f"{where} must be one of {choices}")


def _members_used(built: object, value: Any) -> int:
    """Several dataclasses may fit an object, since each ignores the members that it lacks."""
    if not dataclasses.is_dataclass(built):
        return 0
    return sum(field.name in value for field in dataclasses.fields(built))


def _union_builder(choices: list[Builder]) -> Builder:
    def build(value: Any, where: str) -> Any:
        fits, reasons = [], []
        for choice in choices:
            try:
                fits.append(choice(value, where))
            except ValueError as error:
                reasons.append(str(error))
        if not fits:
            raise ValueError(", or ".join(reasons))
        return max(fits, key=lambda built: _members_used(built, value))

    return build


def _dataclass_builder(kind: type, known: dict[type, Builder]) -> Builder:
    fields = [field for field in dataclasses.fields(kind) if field.init]
    builders: dict[str, Builder] = {}

    def build(value: Any, where: str) -> Any:
        members = _expect(dict, value, where)
        arguments = {}
        # Members that the class does not have are ignored, so that producers can add new ones.
        for field in fields:
            name = field.name
            if name in members:
                arguments[name] = builders[name](members[name], f"{where}[{name!r}]")
            elif field.default is field.default_factory is dataclasses.MISSING:
                raise ValueError(f"{where} lacks {name!r}")
        return kind(**arguments)

    known[kind] = build
    hints = typing.get_type_hints(kind, localns={kind.__name__: kind})
    builders.update({field.name: _builder_for(hints[field.name], known) for field in fields})
    return build
