"""`--ran-with`: the user's word on how nccl-tests was run, where its output does not show that."""

import dataclasses
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from ..core.nccl_tests.cells import asked_by
from ..core.nccl_tests.options import TIMING_OPTION, read_timing_options, timing_options_text
from ..core.types.collectives import Algorithm, Protocol
from ..core.types.software import communication_settings
from ..model.errors import InputError
from ..model.record import Record

_CHOICES = {"NCCL_ALGO": get_args(Algorithm), "NCCL_PROTO": get_args(Protocol)}


@dataclass(frozen=True)
class RanWith:
    settings: dict[str, str]
    options: dict[str, int]


def parse_ran_with(texts: Sequence[str] | None, count: int) -> list[RanWith | None]:
    """One for each of `count` files."""
    if texts and len(texts) not in (1, count):
        raise InputError(f"--ran-with: is given {len(texts)} times; give it once, or once for each of {count} in order")
    said: list[RanWith | None] = [_parse(text) for text in texts] if texts else [None]
    return said * (count // len(said))


def _parse(text: str) -> RanWith:
    try:
        words = shlex.split(TIMING_OPTION.sub("", text))
    except ValueError as error:
        raise InputError(f"--ran-with: {error}; write it as in a shell") from None
    settings: dict[str, str] = {}
    for place, word in enumerate(words, 1):
        name, _, value = word.partition("=")
        if word != "default" and not (value and communication_settings({name: value})):  # never echo a secret
            raise InputError(
                f"--ran-with: word {place} is not a communication setting such as NCCL_ALGO=Ring, nor -a, -m or -z "
                "with a number; write `default` if nothing was set"
            )
        known = [choice for choice in _CHOICES.get(name, ()) if choice != "default"]
        if known and value.isalnum() and value.lower() not in known:
            raise InputError(f'--ran-with: "{value}" is no value of {name}; choose from {", ".join(known)}')
        settings |= {name: value} if value else {}
    return RanWith(settings, read_timing_options(text))


def with_ran_with(record: Record, said: RanWith | None) -> Record:
    """The word adds to what imported output shows, and leaves nothing assumed. A run of our own needs none."""
    if not said or not record.source:
        return record
    for group in record.groups():
        for name, shown in group.software.settings.items():
            if said.settings.get(name, shown).lower() != shown.lower():
                raise InputError(f"{record.source}: shows {name}={shown}; correct what you stated, or leave it out")
        group.software = dataclasses.replace(group.software, settings=said.settings | group.software.settings)
        algorithm, protocol = asked_by(group.software.settings)
        options = {shown: _options(record, shown, said) for shown in {m.timing_options for m in group.measurements}}
        group.measurements = [
            dataclasses.replace(m, algorithm=algorithm, protocol=protocol, timing_options=options[m.timing_options])
            for m in group.measurements
        ]
        group.settings_known = True
    return record


def _options(record: Record, shown: str | None, said: RanWith) -> str | None:
    both = read_timing_options(shown or "") | said.options
    if both != said.options | read_timing_options(shown or ""):
        raise InputError(f"{record.source}: shows {shown}; correct --ran-with, or leave it out")
    return timing_options_text(both)
