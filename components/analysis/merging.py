"""A file of nccl-tests output may hold several runs, which are judged as one."""

import dataclasses
from collections.abc import Sequence

from ..core.tuning.ranking import DEFAULT, asked
from ..model.errors import InputError
from ..model.record import Record

_NOT_A_VARIANT = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_DEBUG")


def as_one_run(records: Sequence[Record]) -> Record:
    """Runs on the same ranks with the same software make one sweep. The others become further groups."""
    groups: list[Record] = []
    for record in sorted(records, key=lambda record: not record.measurements):
        same = (g for g in groups if (g.nodes, g.ranks, g.software) == (record.nodes, record.ranks, record.software))
        if record.source and (group := next(same, None)):
            group.measurements += record.measurements
            group.findings += [finding for finding in record.findings if finding not in group.findings]
            group.complete &= record.complete
        else:
            groups.append(record)
    first, *others = groups
    first.other_groups = first.other_groups + [
        group.model_copy(update={"other_groups": []}) for other in others for group in other.groups()
    ]
    return first


def pool(runs: Sequence[Record]) -> Record:
    """The first run of NCCL's default is the control. A run whose other settings differ from its own is a variant."""
    if len(runs) == 1:
        return runs[0]
    runs = [run for run in runs if run.measurements] or runs
    base = next((run for run in runs if any(asked(m) == DEFAULT for m in run.measurements)), runs[0])
    pooled = base.model_copy(deep=True)
    pooled.settings_known = not any(run.assumed_settings() for run in runs)
    tuning = pooled.config["tuning"] = pooled.config.get("tuning") or {}
    variants = tuning.setdefault("variants", {})
    for run in runs:
        _require_alike(base, run)
        if run is base:
            continue
        pooled.findings += run.findings
        if changed := _changed_settings(base, run):
            name = " ".join(f"{variable}={value or ''}" for variable, value in changed.items())
            variants[name] = {variable: value or "" for variable, value in changed.items()}
            pooled.variant_measurements += [dataclasses.replace(m, variant=name) for m in run.measurements]
        else:
            variants |= (run.config.get("tuning") or {}).get("variants", {})
            for section in ("measurements", "repeat_measurements", "variant_measurements"):
                pooled.section(section).extend(run.section(section))
    return pooled


def _changed_settings(base: Record, run: Record) -> dict[str, str | None]:
    ours, theirs = base.software.settings, run.software.settings
    names = sorted(name for name in ours.keys() | theirs.keys() if not name.startswith(_NOT_A_VARIANT))
    return {name: theirs.get(name) for name in names if ours.get(name) != theirs.get(name)}


def _require_alike(base: Record, run: Record) -> None:
    for (what, ours), theirs in zip(_traits(base).items(), _traits(run).values(), strict=True):
        if ours and theirs and ours != theirs:
            raise InputError(
                f"{run.source or run.run_id}: its {what} is {theirs}, and that of {base.source or base.run_id} is "
                f"{ours}; settings can only be compared between runs that are otherwise alike, so tune each by itself"
            )


def _traits(run: Record) -> dict[str, object]:
    return {
        "backend": run.backend,
        "engine": run.engine,
        "rank count": run.ranks,
        "node count": len(run.nodes),
        "NCCL release": run.software.nccl,
        "cluster": run.cluster,
        "number of node groups": len(run.groups()),
    }
