"""What to call runs that the user gave as paths."""

from collections.abc import Sequence
from pathlib import Path

from ..model.record import Record


def side_names(paths: Sequence[Path], runs: Sequence[Sequence[Record]]) -> list[str]:
    """The first of these that tells them all apart: the cluster, the file's name, its path, its place in the list."""
    clusters = [records[0].cluster for records in runs]
    stems = [_stem(path) for path in paths]
    choices = ([cluster or stem for cluster, stem in zip(clusters, stems, strict=True)], stems, list(map(str, paths)))
    distinct = (names for names in choices if len(set(names)) == len(names))
    return next(distinct, [f"{stem} #{place}" for place, stem in enumerate(stems, 1)])


def _stem(path: Path) -> str:
    path = path.absolute()
    if path.name == "run.json":
        return path.parent.name
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
