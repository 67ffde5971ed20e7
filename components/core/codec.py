"""Dataclasses to JSON values and back, for nodes, which have no pydantic."""

import dataclasses
import functools
import types
import typing
from typing import Any, TypeVar

T = TypeVar("T")


def encode(value: Any) -> Any:
    """`default=` for json.dumps: one level of a dataclass."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def decode(kind: type[T], value: Any) -> T:
    """Rebuild `kind` from what json.loads gave. A union may only be `X | None` or hold plain values."""
    return typing.cast(T, _decode(kind, value))


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _decode(kind: Any, value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _decode(arguments[0], value)
    if origin in (list, tuple):
        return origin(_decode(arguments[0], item) for item in value)
    if isinstance(value, dict) and origin is dict:
        return {key: _decode(arguments[1], item) for key, item in value.items()}
    if isinstance(value, dict) and isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{key: _decode(_hints(kind)[key], item) for key, item in value.items()})
    return value
