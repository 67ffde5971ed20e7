"""`--set` and `--date`: the user's word on where and when imported output was made."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ..core.types.collectives import COLLECTIVES
from ..core.types.software import communication_settings
from ..model.config import Config
from ..model.config.expect import machine_row
from ..model.errors import InputError
from ..model.loading import parse_config
from ..model.record import Record
from .ran_with import RanWith, with_ran_with

_MOST_RANKS_PER_NODE = 16


@dataclass(frozen=True)
class Stated:
    config: Config
    date: datetime | None


def parse_stated(overrides: Sequence[str] | None, dates: Sequence[str] | None, count: int) -> list[Stated]:
    """One for each of `count` files."""
    if dates and len(dates) != count:
        raise InputError(f"--date: is given {len(dates)} times; give it once for each of {count} files, in order")
    config = parse_config("", "--set", list(overrides or []))
    return [Stated(config, _moment(dates[index]) if dates else None) for index in range(count)]


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f'--date: "{text}" is not a date; write 2026-03-31 or 2026-03-31T02:00+01:00') from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def with_stated(record: Record, stated: Stated, place: int) -> Record:
    """`place` counts a file's runs from 0. They are dated a second apart, so that they keep their order."""
    if not record.source:
        return record
    config = stated.config
    for group in record.groups():
        if "cluster" in config.model_fields_set:
            group.cluster = config.cluster
        if stated.date:
            group.started_at, group.finished_at = stated.date + timedelta(seconds=place), None
        if config.nodes.min == config.nodes.max:
            _set_nodes(group, config.nodes.min, config)
    return with_ran_with(record, _settings(config))


def _settings(config: Config) -> RanWith | None:
    settings = communication_settings({name: value for name, value in config.env.items() if isinstance(value, str)})
    keys = {"NCCL_ALGO": "algorithms", "NCCL_PROTO": "protocols"}
    chosen = {name: getattr(config.sweep, key) for name, key in keys.items() if key in config.sweep.model_fields_set}
    settings |= {name: values[0] for name, values in chosen.items() if len(values) == 1 and values != ["default"]}
    return RanWith(settings, {}) if settings else None


def _set_nodes(group: Record, count: int, config: Config) -> None:
    shown = next((m.node_count for m in group.measurements), None)
    ranks = group.ranks or _ranks(group, count, config)
    if shown not in (None, count) or (ranks or 0) % count:
        seen = f"{shown} nodes" if shown else f"{ranks} ranks"
        raise InputError(f"{group.source}: shows {seen}; correct --set nodes={count}, or leave it out")
    group.ranks = ranks
    group.measurements = [dataclasses.replace(m, ranks=ranks, node_count=count) for m in group.measurements]


def _ranks(group: Record, nodes: int, config: Config) -> int | None:
    """Bus bandwidth is algorithm bandwidth times a factor that depends on the ranks. None if several counts fit."""
    cells = [m for m in group.measurements if m.collective in COLLECTIVES and m.algbw_gb_per_s and m.busbw_gb_per_s]

    def fits(ranks: int) -> bool:
        factors = ((m, COLLECTIVES[m.collective or ""].bus_factor(ranks)) for m in cells)
        return all(abs((m.algbw_gb_per_s or 0) * factor - (m.busbw_gb_per_s or 0)) <= 0.02 for m, factor in factors)

    fitting = [nodes * each for each in range(1, _MOST_RANKS_PER_NODE + 1) if fits(nodes * each)]
    if not fitting:
        raise InputError(f"{group.source}: its busbw and algbw do not fit {nodes} nodes; correct --set nodes")
    machine = machine_row(config.machine)
    usual = nodes * (config.expect.gpus or (machine and machine.expected.gpus) or 0)
    return usual if usual in fitting else fitting[0] if len(fitting) == 1 else None
