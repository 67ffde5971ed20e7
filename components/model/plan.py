"""The plan: a checked configuration, with the run's identity and what it will be judged against."""

from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from ..core.protocol.job_spec import Acceptance, Command, JobSpec, NcclTests, Qualify, Search, Training, Tuning
from ..core.thresholds.reference import Reference
from ..core.types.codec import decode
from ..core.types.policy import Policy
from ..core.types.workloads import Workload
from .config import Config
from .config.credentials import split_secrets
from .config.expect import to_policy
from .files import write_text

# The sections whose references to secrets the agents resolve.
AGENT_SECTIONS = {"env", "rank_env", "search", "tuning", "command", "nccl_tests"}


class Qualifying(BaseModel):
    """What `plan` found out for a run that qualifies nodes. The candidates are in the configuration."""

    pool: list[str] = []  # the site's own `kubernetes.node_names`, among which the peers are
    boots: dict[str, str] = {}  # by candidate: a result holds for one boot of one machine
    failed_before: list[str] = []
    last_passed: dict[str, datetime] = {}  # from the history, for every node
    last_failed: list[str] = []  # the nodes whose latest result there is a failure


class Plan(BaseModel):
    run_id: str
    started_at: datetime
    config: Config
    reference: Reference = Reference()
    # When each node was last swept, from the history: with more nodes than it needs, a run prefers the oldest.
    last_swept: dict[str, datetime] = {}
    qualifying: Qualifying = Qualifying()

    @property
    def idle(self) -> bool:
        """Whether there is no node to qualify."""
        return self.config.qualifies and not self.config.qualify.nodes

    def policy(self) -> Policy:
        config = self.config
        return to_policy(config.fabric, config.machine, config.expect, config.checks)

    def job_spec(self, min_nodes: int, node_labels: dict[str, dict[str, str]] | None = None) -> JobSpec:
        """With references in place of secrets, whose values reach the agents apart."""
        config, _ = split_secrets(self.config)
        workload = config.replay.workload
        return JobSpec(
            run_id=self.run_id,
            fabric=config.fabric,
            grid=config.sweep.grid(),
            env=config.env,
            rank_env=config.rank_env,
            min_nodes=min_nodes,
            join_timeout_s=config.timeouts.join_s,
            straggler_wait_s=config.timeouts.straggler_s,
            deadline_s=config.timeouts.run_s,
            policy=self.policy(),
            reference=self.reference,
            on_kubernetes=config.launcher != "local",
            locate=config.locate,
            search=Search(**config.search.model_dump(exclude={"topology_label", "ibnetdiscover"})),
            acceptance=Acceptance(**config.acceptance.model_dump()) if config.profile == "acceptance" else None,
            tuning=Tuning(**config.tuning.model_dump()),
            command=Command(**config.command.model_dump()) if config.command else None,
            training=Training(**config.training.model_dump()) if config.training else None,
            nccl_tests=NcclTests(**config.nccl_tests.model_dump()),
            node_labels=node_labels or {},
            replay=decode(Workload, workload.model_dump(exclude={"notes"})) if workload else None,
            scale_replay=config.replay.scale,
            only_replay=config.profile == "replay",
            qualify=Qualify(config.qualify.nodes, config.qualify.dcgm_level, self.qualifying.failed_before)
            if config.qualifies
            else None,
        )


def read_plan(path: Path) -> Plan:
    return Plan.model_validate_json(path.read_bytes())


def write_plan(plan: Plan, path: Path) -> None:
    write_text(path, plan.model_dump_json(indent=1))
