"""The history: one object for each run, and one for each thing that `baseline` was told. None is ever changed.

<cluster>/<start time>-<run id>.json
<cluster>/.qualify/<start time>-<run id>.json
<cluster>/.baselines/<time>-<random>.json
"""

import dataclasses
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal
from urllib.parse import quote, unquote
from uuid import uuid4

from fsspec.compression import compr
from fsspec.utils import infer_compression
from pydantic import BaseModel, ValidationError

from ...core.thresholds.noise import evenly
from ...model.errors import InputError
from ...model.figures import check_figures
from ...model.record import MAX_RECORD_BYTES, Moment, Record, parse_record
from ...model.trend import NodeResult
from .baselines import EarlierRuns, Selection
from .store import Store
from .summary import RunSummary, summarize

_JSON = r"\.json(?:\.(?:gz|bz2|xz|zst|zip))?"
_RUN = re.compile(rf"(?P<cluster>[^/]+)/(?P<stamp>\d{{8}}T\d{{6}}Z)-(?P<run_id>[^/]+){_JSON}")
_MARK = re.compile(r"(?P<cluster>[^/]+)/\.baselines/\d.*")
_QUALIFY = re.compile(rf"(?P<cluster>[^/]+)/\.qualify/\d.*{_JSON}")
_UNDATED = "00000000T000000Z"
_BATCH_BYTES = 16 << 20
_PACKING = 10  # about how much smaller a compressed record is
# Judging reads the newest runs up to this much, and beyond it only until it has enough that are healthy.
_BUDGET_BYTES = 48 << 20
_LEAST_HEALTHY_RUNS = 14
_QUALIFY_RUNS = 50
_OLDER_RUNS = 12  # spread over the rest


class Mark(BaseModel):
    action: Literal["pin", "unpin", "accept", "exclude", "include"]
    run_ids: list[str] = []
    accepted: tuple[Moment, Moment] | None = None


@dataclass
class Archive:
    """One cluster's part of a store. A run record that was copied into the store by hand counts too."""

    store: Store
    cluster: str | None
    unreadable: list[str] = field(default_factory=list)
    _read_bytes: int = 0  # unpacked

    @property
    def folder(self) -> str:
        return _escaped(self.cluster or "unnamed")

    def save(self, record: Record) -> None:
        """Qualifying is kept apart: it may run every few minutes, and is no baseline."""
        folder = f"{self.folder}/.qualify" if record.qualifies else self.folder
        name = f"{folder}/{_stamp(record.started_at)}-{_escaped(record.run_id)}.json"
        self.store.add(name, record.model_dump_json() + "\n")

    def mark(self, mark: Mark) -> None:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{uuid4().hex[:8]}.json"
        self.store.add(f"{self.folder}/.baselines/{name}", mark.model_dump_json() + "\n")

    @cached_property
    def choice(self) -> Selection:
        names = sorted(mark[0] for mark in map(_MARK.fullmatch, self._sizes) if mark and mark["cluster"] == self.folder)
        pinned: set[str] | None = None
        excluded: set[str] = set()
        accepted = None
        for name, data in self._contents(names):
            try:
                mark = Mark.model_validate_json(data)
            except ValidationError:
                self.unreadable.append(f"{self.store.url}/{name}: is not as `baseline` wrote it; remove it")
                continue
            excluded = excluded.union(mark.run_ids) if mark.action == "exclude" else excluded.difference(mark.run_ids)
            if mark.action in ("pin", "unpin", "accept"):
                pinned, accepted = set(mark.run_ids), mark.accepted or accepted
        if pinned is None:  # a lifecycle rule removes the note of a pin too
            latest = next(self._quietly(list(self._stored())[:1]), None)
            pinned = set(latest.assessment.pinned_run_ids if latest and latest.assessment else ())
        return Selection(pinned=frozenset(pinned - excluded), excluded=frozenset(excluded), accepted=accepted)

    def earlier_runs(self, until: datetime | None = None, everything: bool = False) -> EarlierRuns:
        """Runs that started after `until` are not read, unless they are pinned."""
        stored = self._stored()
        last = f"{self.folder}/{_stamp(until)}." if until else None
        pinned = {name for name, run_id in stored.items() if run_id in self.choice.pinned}
        whole = _by_age(list(self._records([*_copied_in(self._sizes), *pinned])))
        runs = [run for record in whole for run in summarize(record)]
        unread = [name for name in stored if name not in pinned and name <= (last or name)]
        self._read_bytes = healthy = 0
        for batch in list(self._batches(unread)):
            if not everything and self._read_bytes >= _BUDGET_BYTES and healthy >= _LEAST_HEALTHY_RUNS:
                break
            for record in self._records(batch):
                groups = summarize(record)
                runs += groups
                healthy += any(group.curves for group in groups) and not any(group.unhealthy for group in groups)
            del unread[: len(batch)]
        first = f"{self.folder}/{_stamp(self.choice.accepted[0])}" if self.choice.accepted else ""
        older = self._quietly(evenly([name for name in unread if name >= first], _OLDER_RUNS))
        return EarlierRuns(
            runs=_newest_first(runs),
            older=_newest_first(run for record in older for run in summarize(record)),
            choice=self.choice,
            lost_pins=self.choice.pinned - {run.run_id for run in runs},
            stored=True,
        )

    def node_results(self, runs: Iterable[RunSummary], most: int | None = _QUALIFY_RUNS) -> list[NodeResult]:
        """Of these runs and of the latest that qualified nodes, newest first."""
        names = [
            own[0] for own in map(_QUALIFY.fullmatch, sorted(self._sizes)) if own and own["cluster"] == self.folder
        ]
        qualifying = (run for record in self._records(names[::-1][:most]) for run in summarize(record))
        return [result for run in _newest_first([*runs, *qualifying]) for result in run.node_results]

    def newest(self) -> Iterator[Record]:
        """Whole records, newest first, read as they are needed."""
        copied = list(self._records(_copied_in(self._sizes)))
        for name in self._stored():
            for record in self._records([name]):
                yield from (copy for copy in _by_age(copied) if _moment(copy) > _moment(record))
                copied = [copy for copy in copied if _moment(copy) <= _moment(record)]
                yield record
        yield from _by_age(copied)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return self.store.sizes()

    def _stored(self) -> dict[str, str]:
        """The run id of each object, newest first."""
        matches = filter(None, map(_RUN.fullmatch, sorted(self._sizes, reverse=True)))
        # Of a record and its compressed copy, the plain one comes last, and stays.
        runs = {(match["stamp"], match["run_id"]): match[0] for match in matches if match["cluster"] == self.folder}
        return {name: unquote(run_id) for (_, run_id), name in runs.items()}

    def _batches(self, names: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size_bytes = 0
        for name in names:
            batch.append(name)
            size_bytes += self._sizes[name] * (1 if name.endswith(".json") else _PACKING)
            if size_bytes >= _BATCH_BYTES:
                yield batch
                batch, size_bytes = [], 0
        yield batch

    def _contents(self, names: list[str]) -> Iterator[tuple[str, bytes]]:
        huge = {name for name in names if self._sizes[name] > MAX_RECORD_BYTES}
        self.unreadable += [f"{self.store.url}/{name}: is too large to be a run record" for name in huge]
        for batch in self._batches([name for name in names if name not in huge]):
            for name, data in zip(batch, self.store.read(batch), strict=True):
                unpacked = _unpacked(name, data) if isinstance(data, bytes) else data
                if isinstance(unpacked, bytes):
                    self._read_bytes += len(unpacked)
                    yield name, unpacked
                else:
                    self.unreadable.append(f"{self.store.url}/{name}: cannot be read: {unpacked}")

    def _parsed(self, names: list[str]) -> Iterator[Record]:
        for name, data in self._contents(names):
            source = f"{self.store.url}/{name}"
            try:
                yield check_figures(parse_record(data, source), source)
            except InputError as error:
                self.unreadable.append(str(error))

    def _records(self, names: list[str]) -> Iterator[Record]:
        return (record for record in self._parsed(names) if record.cluster == self.cluster)

    def _quietly(self, names: list[str]) -> Iterator[Record]:
        """For a look that judging can do without: what cannot be read is not reported."""
        reader = dataclasses.replace(self, unreadable=[])
        reader._sizes = self._sizes
        return reader._records(names)


def clusters_in(store: Store) -> list[str | None]:
    archive = Archive(store, None)
    # A cluster whose records are all gone may still have a pin, which `baseline` must be able to show and end.
    matches = (_RUN.fullmatch(name) or _MARK.fullmatch(name) or _QUALIFY.fullmatch(name) for name in archive._sizes)
    stored = {unquote(match["cluster"]) for match in matches if match}
    copied = {record.cluster for record in archive._parsed(_copied_in(archive._sizes))}
    return sorted(stored | copied, key=lambda cluster: cluster or "")


def _copied_in(sizes: dict[str, int]) -> list[str]:
    return [
        name for name in sizes if re.search(f"{_JSON}$", name) and "/." not in f"/{name}" and not _RUN.fullmatch(name)
    ]


def _unpacked(name: str, data: bytes) -> bytes | Exception:
    try:
        unpacked: bytes = compr[infer_compression(name)](io.BytesIO(data), mode="rb").read(MAX_RECORD_BYTES + 1)
    except Exception as error:  # each format has exceptions of its own
        return error
    return unpacked if len(unpacked) <= MAX_RECORD_BYTES else ValueError("it is too large to be a run record")


def _newest_first(runs: Iterable[RunSummary]) -> list[RunSummary]:
    distinct = {(run.run_id, run.moment, tuple(run.nodes)): run for run in runs}
    return sorted(distinct.values(), key=lambda run: run.moment, reverse=True)


def _stamp(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}" if moment else _UNDATED


def _escaped(name: str) -> str:
    """One step of a path, never hidden and never `..`."""
    return re.sub(r"^\.", "%2E", quote(name, safe=""))


def _moment(record: Record) -> float:
    return record.started_at.timestamp() if record.started_at else 0.0


def _by_age(records: list[Record]) -> list[Record]:
    """Imported runs without a date go by their files' names, with numbers in their order."""

    def age(record: Record) -> tuple[float, str]:
        return _moment(record), re.sub(r"\d+", lambda number: number[0].zfill(20), record.source or "")

    return sorted(records, key=age, reverse=True)
