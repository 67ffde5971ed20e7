"""The `local` launcher: one agent on this machine, alone or as one of several hosts."""

import hashlib
import itertools
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from .. import __version__
from ..core.protocol.frames import FrameReader
from ..core.protocol.identity import node_name
from ..core.protocol.updates import Update
from ..core.types.registry import new_finding
from ..model.config import Config
from ..model.config.credentials import carried, references, split_secrets
from ..model.errors import CannotComplete, InputError
from ..model.plan import AGENT_SECTIONS, Plan
from ..model.recorder import Recorder
from ..preflight.judge import judge_nodes
from .manifests.bundle import link_node_code, packed
from .shared_secret import secret_variables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hosts:
    """This host's place among the hosts that something else, such as Slurm, has started."""

    count: int = 1
    rank: int = 0
    master_addr: str = "127.0.0.1"
    master_port: int = 0  # any free port


@dataclass(frozen=True)
class LocalLauncher:
    hosts: Hosts
    root: Path = Path("/")

    def check(self, plan: Plan, sweeping: bool) -> None:
        for match in references(plan.config, AGENT_SECTIONS):
            raise InputError(
                f"launcher: local cannot read the key {match[2]} of the Kubernetes Secret {match[1]}; remove that "
                "variable from the configuration, and export it in the shell"
            )

    def preflight(self, plan: Plan, recorder: Recorder) -> None:
        reader = FrameReader()
        with _node_process(plan, 1, {}, "probe", f"--root={self.root}", "--in-sweep") as probe:
            assert probe.stdout
            facts = [facts for line in probe.stdout for update in reader.feed(line) for facts in update.facts]
        if not facts:
            raise CannotComplete(f"the probe of this machine exited with status {probe.returncode}")
        recorder.apply(Update(facts=facts, findings=judge_nodes(facts, plan.policy()), complete=True))

    def sweep(self, plan: Plan, recorder: Recorder) -> None:
        # Node 0 checks all hosts together, including this one. Its findings replace those of preflight.
        preflight_findings, reader = list(recorder.record.findings), FrameReader()
        pending: deque[Update] = deque()  # an interrupt can come between the updates of one frame

        def updates(lines: Iterable[str]) -> Iterator[Update]:
            for line in itertools.chain([""], lines):
                pending.extend(reader.feed(line))
                while pending:
                    if pending[0].facts and preflight_findings:
                        recorder.apply(Update(withdrawn=list(preflight_findings)))
                        preflight_findings.clear()
                    yield pending.popleft()

        with _agent(plan, self.hosts) as agent:
            assert agent.stdout
            try:
                for update in updates(agent.stdout):
                    recorder.apply(update)
            except BaseException:
                agent.terminate()
                for update in updates(agent.stdout):  # the agent reports what it has, and stops its ranks
                    # The step records the interruption itself.
                    if update.complete is None and not any(f.code == "interrupted" for f in update.findings):
                        recorder.apply(update)
                raise
        if not reader.ended and -agent.returncode in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            raise KeyboardInterrupt("it was told to stop")  # before the agent could handle signals
        if not reader.ended:
            message = f"The agent ended with status {agent.returncode} before the sweep did."
            fix = "See its output above; status -9 usually means that the machine ran out of memory."
            recorder.note(new_finding("node-lost", message, node=node_name(), fix=fix))

    def cleanup(self, config: Config, run_id: str) -> None:
        """Nothing is left behind: the agent ends with this process."""


def take_part(config: Config, hosts: Hosts) -> int:
    """Run the agent of a host other than node 0, and return its exit status."""
    plan = Plan(run_id="", started_at=datetime.now(UTC), config=config)
    LocalLauncher(hosts).check(plan, sweeping=True)
    with _agent(plan, hosts) as agent:
        status = agent.wait()
    if status not in (0, 2, 3):
        raise CannotComplete(f"this host's agent ended with status {status} before the sweep did")
    return status


def _agent(plan: Plan, hosts: Hosts) -> AbstractContextManager[subprocess.Popen[str]]:
    min_nodes = plan.config.nodes.min if 1 < plan.config.nodes.min <= hosts.count else hosts.count
    arguments = [
        f"--nnodes={hosts.count}", f"--node-rank={hosts.rank}",
        f"--master-addr={hosts.master_addr}", f"--master-port={hosts.master_port}", "--until-stdin-closes",
    ]  # fmt: skip
    return _node_process(plan, min_nodes, secret_variables(hosts.count), "agent", *arguments)


@contextmanager
def _node_process(
    plan: Plan, min_nodes: int, variables: dict[str, str], *arguments: str
) -> Iterator[subprocess.Popen[str]]:
    public, secrets = split_secrets(plan.config)
    settings = json.dumps(public.model_dump(mode="json"), sort_keys=True)
    fingerprint = hashlib.sha256(f"{__version__} {settings}".encode()).hexdigest()
    with tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder:
        Path(folder, "job-spec").write_bytes(packed(replace(plan.job_spec(min_nodes), fingerprint=fingerprint)))
        link_node_code(Path(folder, "node"))
        command = [sys.executable, f"{folder}/node", *arguments, "--job-spec", f"{folder}/job-spec"]
        log.info("Running %s", " ".join(command))
        environment = {**os.environ, **carried(secrets), **variables}
        # In its own session the child does not get Ctrl-C, so this process can stop it cleanly.
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            try:
                yield process
            except BaseException:
                process.terminate()
                process.wait()
                raise
