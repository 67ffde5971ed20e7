"""Names of curves."""

import re

from ..core.types.collectives import NCCL_NAMES


def first_sentence(text: str) -> tuple[str, str]:
    """And the rest."""
    first, *rest = re.split(r"(?<=\.) ", text, maxsplit=1)
    return first, "".join(rest)


def collective_name(collective: str | None) -> str:
    return collective or "unnamed collective"


def choice_name(algorithm: str | None, protocol: str | None) -> str:
    """Ring LL, Tree, or `default` when nothing was chosen."""
    chosen = [NCCL_NAMES.get(name, name) for name in (algorithm, protocol) if name and name != "default"]
    return " ".join(chosen) or "default"


def placement_name(in_place: bool | None) -> str:
    return {True: "in place", False: "out of place", None: ""}[in_place]
