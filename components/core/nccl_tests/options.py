"""The options of nccl-tests that change what a time means."""

import re
from collections.abc import Mapping

# Each with its long form and its default.
_TIMING_OPTIONS = {
    "-a": ("--average", 1),  # whose time is shown: 0 rank 0's, 1 the average, 2 the fastest's, 3 the slowest's
    "-m": ("--agg_iters", 1),  # operations in one group call
    "-z": ("--blocking", 0),  # wait for each operation to end
}
TIMING_OPTION = re.compile(
    r"(?<!\S)(?:(-[amz])\s*|(" + "|".join(long for long, _ in _TIMING_OPTIONS.values()) + r")(?:=|\s+))(\d{1,9})(?!\S)"
)


def read_timing_options(arguments: str) -> dict[str, int]:
    """By short name, those that a program's arguments set."""
    short_of = {long: short for short, (long, _) in _TIMING_OPTIONS.items()}
    return {short or short_of[long]: int(value) for short, long, value in TIMING_OPTION.findall(arguments)}


def timing_options_text(options: Mapping[str, int]) -> str | None:
    """As a measurement holds them: one spelling, and None for the defaults."""
    changed = [name for name, (_, default) in _TIMING_OPTIONS.items() if options.get(name, default) != default]
    return " ".join(f"{name} {options[name]}" for name in changed) or None
