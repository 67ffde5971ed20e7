"""The history: one object for each run, and one for each thing that `baseline` was told. None is ever changed.

<cluster>/<start time>-<run id>.json
<cluster>/.baselines/<time>-<random>.json
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal
from urllib.parse import quote, unquote
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from ..model.errors import InputError
from ..model.figures import check_figures
from ..model.record import MAX_RECORD_BYTES, Moment, Record, parse_record
from .baselines import Choice, Precedent
from .past import pasts_of
from .store import Store

_RUN = re.compile(r"(?P<cluster>[^/]+)/(?P<stamp>\d{8}T\d{6}Z)-(?P<run_id>[^/]+)\.json")
_COMPRESSED = re.compile(r"(.*\.json)\.(?:gz|bz2|xz|zst|zip)")
_UNDATED = "00000000T000000Z"
_BATCH_BYTES = 16 << 20
# Judging reads the newest runs up to this much, and beyond it only until it has enough that are sound.
_BUDGET_BYTES = 48 << 20
_LEAST_SOUND_RUNS = 14


class Mark(BaseModel):
    action: Literal["pin", "unpin", "accept"]
    run_ids: list[str] = []
    accepted: tuple[Moment, Moment] | None = None


@dataclass
class Archive:
    """One cluster's part of a store. A run record that was copied into the store by hand counts too."""

    store: Store
    cluster: str | None
    unreadable: list[str] = field(default_factory=list)

    @property
    def folder(self) -> str:
        return _escaped(self.cluster or "unnamed")

    def save(self, record: Record) -> None:
        name = f"{self.folder}/{_stamp(record.started_at)}-{_escaped(record.run_id)}.json"
        self.store.add(name, record.model_dump_json() + "\n")

    def mark(self, mark: Mark) -> None:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{uuid4().hex[:8]}.json"
        self.store.add(f"{self.folder}/.baselines/{name}", mark.model_dump_json() + "\n")

    @cached_property
    def choice(self) -> Choice:
        names = sorted(
            name for name in self._sizes if re.fullmatch(rf"{re.escape(self.folder)}/\.baselines/\d.*", name)
        )
        pinned: list[str] = []
        accepted = None
        for name, data in self._contents(names):
            try:
                mark = Mark.model_validate_json(data)
            except ValidationError:
                self.unreadable.append(f"{self.store.url}/{name}: is not as `baseline` wrote it; remove it")
                continue
            pinned, accepted = mark.run_ids if mark.action == "pin" else [], mark.accepted or accepted
        return Choice(pinned=frozenset(pinned), accepted=accepted)

    def precedent(self, until: datetime | None = None, everything: bool = False) -> Precedent:
        """Runs that started after `until` are not read, unless they are pinned."""
        stored = self._stored()
        last = f"{self.folder}/{_stamp(until)}." if until else None
        pinned = {name for name, run_id in stored.items() if run_id in self.choice.pinned}
        runs = [run for record in self._records([*_strays(self._sizes), *pinned]) for run in pasts_of(record)]
        read_bytes = sound = 0
        for batch in self._batches([name for name in stored if name not in pinned and name <= (last or name)]):
            if not everything and read_bytes >= _BUDGET_BYTES and sound >= _LEAST_SOUND_RUNS:
                break
            for record in self._records(batch):
                groups = pasts_of(record)
                runs += groups
                sound += any(group.curves for group in groups) and not any(group.troubled for group in groups)
            read_bytes += sum(self._sizes[name] for name in batch)
        distinct = {(run.run_id, run.moment, tuple(run.nodes)): run for run in runs}
        return Precedent(runs=sorted(distinct.values(), key=lambda run: run.moment, reverse=True), choice=self.choice)

    def newest(self) -> Iterator[Record]:
        """Whole records, newest first, read as they are needed."""
        strays = list(self._records(_strays(self._sizes)))
        for name in self._stored():
            for record in self._records([name]):
                yield from (stray for stray in _by_age(strays) if _moment(stray) > _moment(record))
                strays = [stray for stray in strays if _moment(stray) <= _moment(record)]
                yield record
        yield from _by_age(strays)

    def compressed(self) -> list[str]:
        """A message for each compressed record that may be this cluster's, or any cluster's if it has no name."""
        return [
            f"{self.store.url}/{packed[0]}: is compressed, and a history reads only plain records; unpack it"
            for packed in map(_COMPRESSED.fullmatch, sorted(self._sizes))
            if packed and not (self.cluster and (run := _RUN.fullmatch(packed[1])) and run["cluster"] != self.folder)
        ]

    @cached_property
    def _sizes(self) -> dict[str, int]:
        return self.store.sizes()

    def _stored(self) -> dict[str, str]:
        """The run id of each object, newest first."""
        matches = filter(None, map(_RUN.fullmatch, sorted(self._sizes, reverse=True)))
        return {match[0]: unquote(match["run_id"]) for match in matches if match["cluster"] == self.folder}

    def _batches(self, names: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size_bytes = 0
        for name in names:
            batch.append(name)
            size_bytes += self._sizes[name]
            if size_bytes >= _BATCH_BYTES:
                yield batch
                batch, size_bytes = [], 0
        yield batch

    def _contents(self, names: list[str]) -> Iterator[tuple[str, bytes]]:
        huge = {name for name in names if self._sizes[name] > MAX_RECORD_BYTES}
        self.unreadable += [f"{self.store.url}/{name}: is too large to be a run record" for name in huge]
        for batch in self._batches([name for name in names if name not in huge]):
            for name, data in zip(batch, self.store.read(batch), strict=True):
                if isinstance(data, bytes):
                    yield name, data
                else:
                    self.unreadable.append(f"{self.store.url}/{name}: cannot be read: {data}")

    def _parsed(self, names: list[str]) -> Iterator[Record]:
        for name, data in self._contents(names):
            source = f"{self.store.url}/{name}"
            try:
                yield check_figures(parse_record(data, source), source)
            except InputError as error:
                self.unreadable.append(str(error))

    def _records(self, names: list[str]) -> Iterator[Record]:
        return (record for record in self._parsed(names) if record.cluster == self.cluster)


def clusters_in(store: Store) -> list[str | None]:
    archive = Archive(store, None)
    stored = {unquote(match["cluster"]) for match in map(_RUN.fullmatch, archive._sizes) if match}
    strays = {record.cluster for record in archive._parsed(_strays(archive._sizes))}
    return sorted(stored | strays, key=lambda cluster: cluster or "")


def _strays(sizes: dict[str, int]) -> list[str]:
    return [name for name in sizes if name.endswith(".json") and "/." not in f"/{name}" and not _RUN.fullmatch(name)]


def _stamp(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}" if moment else _UNDATED


def _escaped(name: str) -> str:
    """One step of a path, never hidden and never `..`."""
    return re.sub(r"^\.", "%2E", quote(name, safe=""))


def _moment(record: Record) -> float:
    return record.started_at.timestamp() if record.started_at else 0.0


def _by_age(records: list[Record]) -> list[Record]:
    return sorted(records, key=_moment, reverse=True)
