"""What a check of a manifest reports. The codes are in core/types/registry/manifests.ini."""

from dataclasses import dataclass
from typing import Literal

from ..readers.manifest import Field

Severity = Literal["fail", "warn", "note"]


@dataclass(frozen=True)
class Problem:
    """`fail`: the job breaks. `warn`: it will be slow, or fail as it stands. `note`: it depends on the site."""

    code: str
    status: Severity
    field: Field
    message: str
    holding: str = ""  # text on the line, where `field` spans several
    fix: str | None = None  # where it is more exact than the registry's
    line: int | None = None  # where `field` cannot say
    variable: str | None = None  # the setting that is at fault
