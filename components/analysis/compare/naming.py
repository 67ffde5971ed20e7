"""What to call runs that the user gave as paths."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from ...model.record import Record

_LONG = 20  # characters


def side_names(paths: Sequence[Path], runs: Sequence[Sequence[Record]]) -> list[str]:
    """The first of these that tells them all apart: the cluster, the file's name, its path, its place in the list."""
    clusters = [records[0].cluster for records in runs]
    stems = _shortened([_stem(path) for path in paths])
    choices = ([cluster or stem for cluster, stem in zip(clusters, stems, strict=True)], stems, list(map(str, paths)))
    distinct = (names for names in choices if len(set(names)) == len(names))
    return next(distinct, [f"{stem} #{place}" for place, stem in enumerate(stems, 1)])


def _shortened(stems: list[str]) -> list[str]:
    """Long names lose the words that all of them begin or end with, but for one to go with a short remainder."""
    words = [re.split(r"(?=[-_])", stem) for stem in stems]
    if max(map(len, stems)) <= _LONG or len(set(stems)) < len(stems):
        return stems
    start = _shared_words(words)
    end = _shared_words([own[start:][::-1] for own in words])
    if any(len("".join(own[start : len(own) - end])) < 5 for own in words):
        start = max(0, start - 1)
    return ["".join(own[start : len(own) - end]).lstrip("-_") or "".join(own) for own in words]


def _shared_words(names: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def _stem(path: Path) -> str:
    path = path.absolute()
    if path.name == "run.json":
        return path.parent.name
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
