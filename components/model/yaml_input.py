"""The user's YAML, within limits, with the line of every value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from .errors import InputError

MAX_YAML_BYTES = 4 << 20
MAX_DEPTH = 64
MAX_VALUES = 500_000  # with aliases expanded

_RESPELT = re.compile(r"0\d+|\d+\.\d+0|\d+(:\d+)+")  # read as octal, without its last zero, or in base 60
_OCTAL_KEYS = ("mode", "defaultMode")  # a Kubernetes volume's permissions


@dataclass(frozen=True)
class Document:
    value: Any
    node: yaml.Node
    repeated: list[tuple[str, int]]  # each key that is given twice, and its second line

    def line(self, path: Sequence[str | int]) -> int:
        """The line of the value at `path`, or of the nearest thing around it that is in the file."""
        node, line = self.node, self.node.start_mark.line
        for step in path:
            if isinstance(node, yaml.MappingNode):
                found = [(key, value) for key, value in node.value if key.value == str(step)]
            else:
                items = node.value if isinstance(node, yaml.SequenceNode) else []
                found = [(item, item) for index, item in enumerate(items) if index == step]
            if not found:
                break
            line, node = found[-1][0].start_mark.line, found[-1][1]
        return line + 1


def parse_yaml(
    data: bytes | str, source: str, allow_repeats: bool = False, keep_digits: bool = False
) -> list[Document]:
    """Every document that is not empty. `source` names the file in errors.

    With `keep_digits`, a number that YAML would respell, such as 535.10 or 007, stays the text that was written.
    """
    try:
        _check_limits(data, source)
        loader = yaml.CSafeLoader(data)
        documents = []
        while loader.check_node() and (node := loader.get_node()):
            repeated = list(_repeated_keys(node))
            if repeated and not allow_repeats:
                raise InputError(f'{source}:{repeated[0][1]}: "{key_shown(repeated[0][0])}" is given twice; keep one')
            if keep_digits:
                _keep_digits(node)
            documents.append(Document(loader.construct_document(node), node, repeated))
    except yaml.MarkedYAMLError as error:
        place = f"{source}:{error.problem_mark.line + 1}" if error.problem_mark else source
        # An unquoted password that starts with `!` is read as a tag, which PyYAML's message repeats.
        problem = re.sub(r"( for the tag| data:) .*", r"\1", str(error.problem), flags=re.DOTALL)
        raise InputError(
            f"{place}: is not valid YAML: {problem}; check quotes, indent with spaces, and remove what "
            "pasting leaves, such as ``` and non-breaking spaces"
        ) from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not UTF-8 text at byte {error.position}; save it as UTF-8") from error
    except (ValueError, KeyError, AttributeError):  # a scalar that YAML takes for something, but which is not that
        raise InputError(f"{source}: has a date or a number that is not valid; put the value in quotes") from None
    return [document for document in documents if document.value is not None]


def key_shown(key: str) -> str:
    """`TOKEN=abc` and `TOKEN:abc`, written where a key and its value belong, are read as one key."""
    return re.sub(r"([=: ]).+", r"\1...", key, flags=re.DOTALL)


def _check_limits(data: bytes | str, source: str) -> None:
    """Counts on the stream of events, before anything is built, so that an alias bomb costs nothing."""
    values = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor or ""] = MAX_VALUES  # until it is closed, an alias to it would be endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor or ""] = values - before
        values += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            raise InputError(
                f"{source}:{event.start_mark.line + 1 if event.start_mark else 1}: is beyond the limits of "
                f"{MAX_DEPTH} levels and {MAX_VALUES:,} values, aliases expanded; simplify or split it"
            )


def _keep_digits(node: yaml.Node) -> None:
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if key.value not in _OCTAL_KEYS:
                _keep_digits(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_digits(item)
    elif _RESPELT.fullmatch(node.value):
        node.tag = "tag:yaml.org,2002:str"


def _repeated_keys(root: yaml.Node) -> Iterator[tuple[str, int]]:
    """PyYAML keeps the last of two equal keys without a word, which loses half of a section."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        yield key.value, key.start_mark.line + 1
                    seen.add(key.value)
                waiting.append(value)
