"""The steps on Kubernetes."""

from ..model.config import Config
from ..model.plan import Plan
from ..model.recorder import Recorder


def check(plan: Plan) -> None:
    """Raise InputError or CannotComplete for whatever would stop the run. Creates nothing."""


def preflight(plan: Plan, recorder: Recorder) -> None:
    """Select the nodes, group them, and check them all at once."""


def sweep(plan: Plan, recorder: Recorder) -> None:
    """Sweep each group of the preflight record in turn."""


def cleanup(config: Config, run_id: str | None, dry_run: bool = False) -> list[str]:
    """Remove what a run left, or with None what any run left. Gives each object as `Kind/name`."""
    return []
