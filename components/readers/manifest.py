"""People's Kubernetes manifests, with the place of every value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from ..model.errors import InputError
from ..model.files import read_bytes
from ..model.yaml_input import MAX_YAML_BYTES, Document, parse_yaml

_HELM = re.compile(r"\{\{.{0,200}?(\.Values\b|\.Release\.|\.Chart\.|\binclude \")")
_ANY_TEMPLATE = re.compile(r"\{\{|\{%")
_LONGEST_SCRIPT_LINES = 2000


@dataclass(frozen=True)
class Origin:
    file: str
    lines: list[str] = field(repr=False)
    document: Document = field(repr=False)


@dataclass(frozen=True, eq=False)
class Field:
    """A value in a manifest, or the place where one is absent. A value of the wrong type reads as absent."""

    value: Any
    origin: Origin
    path: tuple[str | int, ...] = ()

    def __bool__(self) -> bool:
        return self.value not in (None, False, "", [], {}) or self.number == 0

    def get(self, *keys: str) -> "Field":
        value = self.value
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return Field(value, self.origin, (*self.path, *keys))

    def each(self) -> list["Field"]:
        values = self.value if isinstance(self.value, list) else []
        return [Field(value, self.origin, (*self.path, index)) for index, value in enumerate(values)]

    def entries(self) -> dict[str, "Field"]:
        keys = self.value if isinstance(self.value, dict) else {}
        return {key: self.get(key) for key in keys if isinstance(key, str)}

    @property
    def text(self) -> str:
        return "" if self.value is None or isinstance(self.value, dict | list) else str(self.value)

    @property
    def number(self) -> int | None:
        return whole_number(self.text)

    def line(self, holding: str = "") -> int:
        """`holding` finds the line inside a script or a list of arguments."""
        first = self.origin.document.line(self.path)
        following = islice(self.origin.lines, first - 1, first + _LONGEST_SCRIPT_LINES) if holding else ()
        found = (n for n, line in enumerate(following, first) if holding in line and not line.lstrip().startswith("#"))
        return next(found, first)


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else None


def read_manifest(path: Path) -> list[Field]:
    """Every object of a file of YAML or JSON documents. The lists that `kubectl get` prints are opened."""
    source = "standard input" if str(path) == "-" else str(path)
    data = read_bytes(path, MAX_YAML_BYTES)
    lines = data.decode(errors="replace").split("\n")
    _refuse_template(source, lines, _HELM)
    try:
        documents = parse_yaml(data, source, allow_repeats=True)  # as kubectl does
    except InputError:
        _refuse_template(source, lines, _ANY_TEMPLATE)
        raise
    objects = [found for one in documents for found in _objects(Field(one.value, Origin(source, lines, one)))]
    if not objects:
        raise InputError(f"{source}: holds no Kubernetes object; give a manifest, whose documents each have a `kind`")
    return objects


def _objects(document: Field) -> Iterator[Field]:
    kind = document.get("kind").text
    if kind and not kind.endswith("List"):
        yield document
    else:
        for item in document.get("items").each() or document.each():
            yield from _objects(item)


def _refuse_template(source: str, lines: list[str], marks: re.Pattern[str]) -> None:
    for number, line in enumerate(lines, 1):
        if marks.search(line) and not line.lstrip().startswith("#"):
            raise InputError(
                f"{source}:{number}: is a {'Helm ' if marks is _HELM else ''}template, not yet a manifest; render it "
                "first, as in `helm template NAME CHART | nccl-sweep lint -`"
            )
