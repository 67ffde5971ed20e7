"""The interface that the steps use to start agents, on this machine or on Kubernetes."""

from pathlib import Path
from typing import Protocol

from ..model.config import Config
from ..model.plan import Plan
from ..model.recorder import Recorder
from .local import Hosts, LocalLauncher


class Launcher(Protocol):
    def check(self, plan: Plan, sweeping: bool) -> None:
        """Raise InputError or CannotComplete for anything that would stop the run. Creates nothing."""

    def preflight(self, plan: Plan, recorder: Recorder) -> None:
        """Collect the nodes' facts and check them."""

    def sweep(self, plan: Plan, recorder: Recorder) -> None:
        """Start one agent on each node, and record what node 0 reports."""

    def cleanup(self, config: Config, run_id: str) -> object:
        """Remove whatever the run left behind."""


def launcher_for(config: Config, hosts: Hosts | None = None, root: Path = Path("/")) -> Launcher:
    """`hosts` and `root`, the folder that holds sys/, proc/ and dev/, only apply to `launcher: local`."""
    if config.launcher == "local":
        return LocalLauncher(hosts or Hosts(), root)
    from . import cluster  # the Kubernetes client is slow to import

    return cluster
