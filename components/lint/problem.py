"""What a check of a manifest reports. The codes are in core/types/registry/manifests.ini."""

from dataclasses import dataclass
from typing import Literal

from ..readers.manifest import Field

Severity = Literal["fail", "warn"]


@dataclass(frozen=True)
class Problem:
    """`fail` where the manifest shows that the run or its measurement breaks; `warn` where the site decides."""

    code: str
    status: Severity
    field: Field
    message: str
    holding: str = ""  # text on the line, where `field` spans several
    fix: str | None = None  # where it is more exact than the registry's
    line: int | None = None  # where `field` cannot say
    variable: str | None = None  # the setting that is at fault
