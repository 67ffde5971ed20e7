"""The configuration: everything that a site can set."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...core.hardware.fabrics import AUTO, FABRICS
from .expect import Checks, Expect, MachineName
from .judging import Floor, History
from .kubernetes import Kubernetes
from .locating import Acceptance, Qualify, Search, Tuning
from .nccl_tests import NcclTests
from .notify import Notify
from .section import Environment, Section
from .steps import Steps
from .sweep import Sweep
from .workloads import Command, Replay, Training

LauncherName = Literal[
    "local", "job", "pods", "statefulset", "pytorchjob", "mpijob", "mpijob-v1alpha2", "jobset", "trainjob"
]
FabricName = Literal[(AUTO, *FABRICS)]  # type: ignore[valid-type]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]


class NodeRange(Section):
    min: Annotated[int, Field(ge=1)] = 1
    """With fewer free nodes than this, the run ends as `no-capacity`."""
    max: Annotated[int, Field(ge=1)] | None = None
    """By default every selected node."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}); swap them")
        return self


def _node_range(value: Any) -> Any:
    if value == "all":
        return {}
    if isinstance(value, dict | NodeRange):
        return value
    if str(value).isdecimal() and int(value) > 0:
        return {"min": int(value), "max": int(value)}
    raise ValueError("is not a node count; write a number from 1 up, `all`, or {min: 4, max: 16}")


class Timeouts(Section):
    join_s: Seconds = 600
    """How long node 0 waits for the minimum of nodes to arrive."""
    straggler_s: Seconds = 60
    """How much longer it then waits for the rest."""
    run_s: Seconds = 7200
    """The limit for the whole launch, once it has started."""


class Config(Section):
    cluster: Annotated[str, Field(min_length=1, max_length=200)] = "local"
    """The name in reports and history."""
    launcher: LauncherName = "local"
    """What starts the agents: this machine, or a kind of Kubernetes workload."""
    fabric: FabricName = "auto"
    """The network between the nodes. `auto` is the one that they have."""
    nodes: Annotated[NodeRange, BeforeValidator(_node_range)] = NodeRange()
    """A number, `all`, or a range."""
    machine: MachineName | None = None
    """A row of the machine table. By default it is recognised from the nodes."""
    expect: Expect = Expect()
    """What each node must have. Otherwise from the machine table, or from the other nodes."""
    checks: Checks = {}
    """By finding code: turn a check off, or change its severity."""
    sweep: Sweep = Sweep()
    """What to measure."""
    nccl_tests: NcclTests = NcclTests()
    """For `sweep.engine: nccl-tests`."""
    env: Environment = {}
    """Variables for every rank."""
    rank_env: list[Environment] = []
    """More variables for local rank 0, 1 and so on, such as each one's NIC."""
    timeouts: Timeouts = Timeouts()
    """Limits on a launch."""
    locate: Literal["auto", "always", "never"] = "auto"
    """When to search for slow nodes. `auto` is when the sweep is slow or hangs."""
    search: Search = Search()
    """How to search for slow nodes."""
    profile: Literal["standard", "acceptance", "qualify", "replay"] = "standard"
    """`acceptance` tests new hardware, and ends in one row for each node. The others are as their commands."""
    acceptance: Acceptance = Acceptance()
    """For `profile: acceptance`."""
    qualify: Qualify = Qualify()
    """For `profile: qualify`."""
    tuning: Tuning = Tuning()
    """Confirming better settings, and sweeping variants."""
    floors: list[Floor] = []
    """The site's own least bandwidths."""
    history: History = History()
    """Where runs are kept, to judge later ones against."""
    command: Command | None = None
    """The site's own command, run on every node after the sweep."""
    training: Training | None = None
    """A short DistributedDataParallel check after the sweep. `{}` turns it on."""
    replay: Replay = Replay()
    """A job's own collectives."""
    kubernetes: Kubernetes = Kubernetes()
    """For every launcher but `local`."""
    steps: Steps = Steps()
    """The pods of a compiled pipeline."""
    notify: Notify = Notify()
    """What to do with a bad result."""

    @property
    def on_kubernetes(self) -> bool:
        return self.launcher != "local"

    @property
    def qualifies(self) -> bool:
        return self.profile == "qualify"

    @model_validator(mode="after")
    def _leaves_nccl_to_the_sweep(self) -> Self:
        for variables in (self.env, *self.rank_env):
            for name in ("NCCL_DEBUG_FILE", "NCCL_COMM_ID"):
                if name in variables:
                    raise ValueError(f"env.{name} would break how the sweep starts and watches NCCL; remove it")
        return self

    @model_validator(mode="after")
    def _can_search(self) -> Self:
        if self.profile == "acceptance" and self.locate == "never":
            raise ValueError("profile: acceptance always searches for slow nodes; remove locate: never")
        if self.profile == "qualify" and not self.on_kubernetes and not self.qualify.nodes:
            raise ValueError("launcher: local has no taints to find candidates by; name them in qualify.nodes")
        return self

    @model_validator(mode="after")
    def _engine_suffices(self) -> Self:
        engine = self.sweep.engine
        if self.sweep.backend == "gloo" and engine not in ("auto", "torch"):
            raise ValueError(f"sweep.backend: gloo needs sweep.engine: torch, and this is {engine}; remove one")
        if self.training and engine == "nccl-tests":
            raise ValueError(f"training needs sweep.engine: torch, and this is {engine}; remove one")
        return self

    @model_validator(mode="after")
    def _can_replay(self) -> Self:
        workload, per_node = self.replay.workload, self.sweep.ranks_per_node or self.kubernetes.gpus_per_node
        if not workload and self.profile == "replay":
            raise ValueError("profile: replay needs replay.workload; `nccl-sweep replay` writes one")
        if workload and self.sweep.engine == "nccl-tests":
            raise ValueError("a replay cannot use sweep.engine: nccl-tests; remove one")
        if workload and not self.replay.scale and 0 < (per_node or 0) * (self.nodes.max or 0) < workload.ranks:
            raise ValueError(
                f"the job has {workload.ranks} ranks, more than `nodes` allows; raise it, or set replay.scale"
            )
        return self
