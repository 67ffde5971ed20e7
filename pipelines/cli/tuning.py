"""The command that says what to set."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import JsonOption
from .records import CollectiveOption, RanWithOption

if TYPE_CHECKING:
    from nccl_sweep.components.model.advice import TuningAdvice

commands = typer.Typer()


@commands.command()
def tune(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="A record, a run's folder, or nccl-tests output of several settings."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write nccl.env, nccl_tuner.conf and tuning.json there.")
    ] = None,
    collective: CollectiveOption = None,
    ran_with: RanWithOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which NCCL settings to use, or why to keep the default."""
    import json

    from nccl_sweep.components.analysis.merging import pool
    from nccl_sweep.components.analysis.rating.assumptions import assumption_warnings
    from nccl_sweep.components.analysis.tuning.advice import advise, why_no_advice
    from nccl_sweep.components.core.types.formatting import printable
    from nccl_sweep.components.model.advice import TuningAdvice
    from nccl_sweep.components.readers.runs import stream_runs

    record = pool(list(stream_runs(runs, collective, ran_with)))
    advise(record)
    advices = [
        g.tuning
        or TuningAdvice(summary=f"Nothing to recommend: {why_no_advice(g)}.", warnings=assumption_warnings([g]))
        for g in record.groups()
    ]
    for index, advice in enumerate(advices):
        if out:
            _write(advice, out / f"group-{index + 1}" if index else out)
        if not as_json:
            heading = [f"Group {index + 1}"] if len(advices) > 1 else []
            print(printable("\n".join([*heading, *_lines(advice)])))
    if as_json:
        first, *others = (advice.model_dump(mode="json") for advice in advices)
        print(json.dumps(first | {"other_groups": others}))


def _exports(advice: "TuningAdvice") -> list[str]:
    import shlex

    return [f"export {name}={shlex.quote(value)}" for name, value in advice.variables.items()]


def _write(advice: "TuningAdvice", folder: Path) -> None:
    """Also where nothing is recommended, so that an earlier recommendation does not stay in force."""
    from nccl_sweep.components.analysis.tuning.syntax import tuner_table
    from nccl_sweep.components.model.files import write_text

    write_text(folder / "nccl.env", "\n".join(_exports(advice) or ["# Keep NCCL's default."]) + "\n")
    write_text(folder / "nccl_tuner.conf", advice.tuner_table or tuner_table([]))
    write_text(folder / "tuning.json", advice.model_dump_json(indent=1) + "\n")


def _lines(advice: "TuningAdvice") -> Iterator[str]:
    from nccl_sweep.components.core.tuning.ranking import Forced
    from nccl_sweep.components.core.types.formatting import size_range

    yield advice.summary
    if advice.variables:
        yield from ("", *_exports(advice))
    if advice.gains:
        yield "\nWhere the default was not the fastest:"
    for gain in advice.gains:
        again = "" if gain.alternated_gain_percent is None else f" ({gain.alternated_gain_percent:+.0f}% alternated)"
        yield (
            f"  {gain.collective}, {size_range(sorted({gain.min_bytes, gain.max_bytes}))}: "
            f"{Forced(gain.algorithm, gain.protocol).name} {gain.gain_percent:+.0f}% over "
            f"{gain.default_ran or 'the default'}, noise {gain.noise_percent:.0f}%, {gain.status}{again}"
        )
    if advice.tuner_table:
        yield f"\n{advice.tuner_table.rstrip()}"
    if advice.variants:
        yield "\nVariants:"
    yield from (f"  {variant.name}: {variant.outcome}. {variant.summary}" for variant in advice.variants)
    yield from (f"\nWarning: {warning}" for warning in advice.warnings)
