"""Dataclasses to JSON values and back, for nodes, which have no pydantic."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def encode(value: Any) -> Any:
    """`default=` for json.dumps: one level of a dataclass."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def to_line(value: Any) -> bytes:
    return json.dumps(value, default=encode, separators=(",", ":")).encode() + b"\n"


def decode(kind: type[T], value: Any) -> T:
    """Rebuild `kind` from what json.loads gave. A union may only be `X | None` or hold plain values."""
    hint: Any = kind
    return typing.cast(T, _decoder(hint)(value))


@dataclasses.dataclass(frozen=True)
class NullAs:
    """For `Annotated[str, ...]`: a word that stands in memory for what is null in a run record."""

    word: str

    def __get_pydantic_core_schema__(self, _source: Any, handler: Any) -> dict[str, Any]:
        """Spelled out, since this module may not import pydantic."""
        stored = handler.generate_schema(str | None)
        read = {"type": "no-info", "function": lambda value: self.word if value is None else value}
        write = {"type": "function-plain", "function": lambda value: None if value == self.word else value}
        return {"type": "function-after", "schema": stored, "function": read, "serialization": write}


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    """Made once for each type: node 0 decodes an answer from every rank, several times in each cell."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _decoder(arguments[0])
    if origin in (list, tuple):
        item = _decoder(arguments[0])
        return lambda value: origin(map(item, value)) if isinstance(value, list) else value
    if origin is dict:
        item = _decoder(arguments[1])
        return lambda value: {key: item(one) for key, one in value.items()} if isinstance(value, dict) else value
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        decoders = {name: _decoder(hint) for name, hint in typing.get_type_hints(kind).items()}
        nested = {name: decoder for name, decoder in decoders.items() if decoder is not _plain}

        def build(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            return kind(**value | {name: item(value[name]) for name, item in nested.items() if name in value})

        return build
    return _plain


def _plain(value: Any) -> Any:
    return value
