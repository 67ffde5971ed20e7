"""Choices, written as NCCL reads them: its two variables, and the example tuner plugin's table."""

import math
from collections.abc import Mapping, Sequence

from ...core.tuning.comparisons import ChoiceComparison, SizeComparison
from ...core.tuning.ranking import Forced, ran
from ...core.types.collectives import COLLECTIVES, NCCL_NAMES
from ...core.types.software import release

_VARIABLES = ("NCCL_ALGO", "NCCL_PROTO")
# The plugin takes any other word for allreduce, ring or simple, in silence.
_TUNER_WORDS = {"collnetdirect": "collnet_direct", "collnetchain": "collnet_chain", "nvlstree": "nvls_tree"}
_TABLE_HEAD = (
    "# For NCCL's example tuner plugin, from NCCL 2.27.5: name this file in NCCL_TUNER_CONFIG_FILE.\n"
    "# Sizes without a row keep NCCL's own choice.\n"
    "# collective,min_bytes,max_bytes,algorithm,protocol,channels,nNodes,nRanks\n"
)


def names_collectives(nccl_version: str | None) -> bool:
    """Whether the variables can be set for one collective alone. An unknown release is taken for a recent one."""
    return (release(nccl_version) or (2, 24)) >= (2, 24)


def by_collective(choices: Mapping[str, Forced], site: Mapping[str, str]) -> dict[str, str]:
    """From 2.24. A bare `Tree` would break every collective that has no tree. What the site sets stays in front."""
    variables = {}
    for index, variable in enumerate(_VARIABLES):
        words = {name: forced[index] for name, forced in choices.items() if forced[index] != "default"}
        if parts := [f"{_function(name)}:{NCCL_NAMES[word].lower()}" for name, word in words.items()]:
            variables[variable] = ";".join(filter(None, [site.get(variable), *parts]))
    return variables


def for_all(forced: Forced) -> dict[str, str]:
    """Up to 2.23, where a collective that lacks the algorithm falls back to Ring."""
    return {variable: NCCL_NAMES[word] for variable, word in zip(_VARIABLES, forced, strict=True) if word != "default"}


def tuner_row(comparison: ChoiceComparison, margins: Sequence[SizeComparison], shared_gpu: bool) -> str | None:
    """For neighbouring sizes with one winner. None if it is not known both which algorithm and which protocol ran."""
    words = ran(margins[0].candidate)
    if not all(word in NCCL_NAMES for word in words):
        return None
    series, sizes = comparison.series, comparison.sizes_bytes
    first, last = margins[0].size_bytes, margins[-1].size_bytes
    # Up to halfway to the next size that was measured, and never beyond the sweep.
    below = max((size for size in sizes if size < first), default=None)
    above = min((size for size in sizes if size > last), default=None)
    lowest = max(math.isqrt(below * first), first // 2) + 1 if below else first
    highest = min(math.isqrt(above * last), last * 2) if above else last
    node_count = series.ranks if shared_gpu else series.node_count  # ranks that share a GPU pose as hosts
    fields = [_function(comparison.collective), lowest, highest, *(_TUNER_WORDS.get(word, word) for word in words)]
    return ",".join(map(str, [*fields, -1, node_count or -1, series.ranks or -1]))


def tuner_table(rows: Sequence[str]) -> str:
    return _TABLE_HEAD + "".join(f"{row}\n" for row in rows)


def _function(collective: str) -> str:
    return (COLLECTIVES[collective].nccl_function or "").lower()
