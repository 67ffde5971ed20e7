"""The `local` launcher: one agent on this machine, alone or as one host of several."""

import dataclasses
import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ..core.protocol.frames import FrameReader
from ..core.protocol.identity import node_name
from ..core.protocol.updates import Update
from ..core.types.findings import Finding
from ..model.config import Config
from ..model.config.credentials import carried, references, split_secrets
from ..model.errors import CannotComplete, InputError
from ..model.plan import AGENT_SECTIONS, Plan
from ..model.recorder import Recorder
from ..node.probes.gather import gather_facts
from ..preflight.judge import judge_nodes
from .manifests.bundle import node_zip, pack_job_spec
from .shared_secret import secret_variables


@dataclass(frozen=True)
class Hosts:
    """Where this host stands among those that something else, such as Slurm, has started."""

    count: int = 1
    rank: int = 0
    master_addr: str = "127.0.0.1"
    master_port: int = 0  # any free one


def check(config: Config) -> None:
    for match in references(config, AGENT_SECTIONS):
        raise InputError(
            f"launcher: local cannot read the key {match[2]} of the Kubernetes Secret {match[1]}; remove that variable "
            "from the configuration, and export it in the shell"
        )


def preflight(plan: Plan, recorder: Recorder, root: Path) -> None:
    facts = gather_facts(node_name(), root, {**os.environ, **plan.config.env}, in_sweep=True)
    recorder.apply(Update(facts=[facts], findings=judge_nodes([facts], plan.policy()), complete=True))


def sweep(plan: Plan, recorder: Recorder, hosts: Hosts | None) -> None:
    """Be node 0."""
    hosts = hosts or Hosts()
    # Node 0 judges every host's facts together, this one's among them, so the first look gives way to that one.
    first_look, reader = list(recorder.record.findings), FrameReader()
    pending: deque[Update] = deque()  # an interrupt can come between the updates of one frame

    def updates(lines: Iterable[str]) -> Iterator[Update]:
        for line in itertools.chain([""], lines):
            pending.extend(reader.feed(line))
            while pending:
                if pending[0].facts and first_look:
                    recorder.apply(Update(withdrawn=list(first_look)))
                    first_look.clear()
                yield pending.popleft()

    with tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder, _start(plan, hosts, Path(folder)) as agent:
        assert agent.stdout
        try:
            for update in updates(agent.stdout):
                recorder.apply(update)
        except BaseException:
            agent.send_signal(signal.SIGTERM)
            for update in updates(agent.stdout):  # it reports what it has, and ends its ranks
                # The step says itself why it ended.
                if update.complete is None and not any(f.code == "interrupted" for f in update.findings):
                    recorder.apply(update)
            raise
    if not reader.ended and -agent.returncode in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        raise KeyboardInterrupt("it was told to stop")  # before the agent could handle signals
    if not reader.ended:
        message = f"The agent ended with status {agent.returncode} before the sweep did."
        fix = "See its output above; status -9 usually means that the machine ran out of memory."
        recorder.note(Finding(code="node-lost", status="warn", node=node_name(), message=message, fix=fix))


def take_part(config: Config, hosts: Hosts) -> int:
    """Be any other node, and give the agent's exit status. Judging and history are node 0's business."""
    check(config)
    plan = Plan(run_id="", started_at=datetime.now(UTC), config=config)
    with tempfile.TemporaryDirectory(prefix="nccl-sweep-") as folder, _start(plan, hosts, Path(folder)) as agent:
        try:
            status = agent.wait()
        except KeyboardInterrupt:
            agent.send_signal(signal.SIGTERM)
            agent.wait()
            raise
    if status not in (0, 2, 3):
        raise CannotComplete(f"this host's agent ended with status {status} before the sweep did")
    return status


def _fingerprint(config: Config) -> str:
    settings = json.dumps(config.model_dump(mode="json"), sort_keys=True)
    return hashlib.sha256(f"{version('nccl-sweep')} {settings}".encode()).hexdigest()


def _start(plan: Plan, hosts: Hosts, folder: Path) -> subprocess.Popen[str]:
    (folder / "node.zip").write_bytes(node_zip())
    fewest = plan.config.nodes.min if 1 < plan.config.nodes.min <= hosts.count else hosts.count
    public, values = split_secrets(plan.config)
    job_spec = dataclasses.replace(plan.job_spec(min_nodes=fewest), fingerprint=_fingerprint(public))
    (folder / "job-spec").write_bytes(pack_job_spec(job_spec))
    command = [
        sys.executable, str(folder / "node.zip"), "agent", "--job-spec", str(folder / "job-spec"),
        "--nnodes", str(hosts.count), "--node-rank", str(hosts.rank),
        f"--master-addr={hosts.master_addr}", "--master-port", str(hosts.master_port), "--until-stdin-closes",
    ]  # fmt: skip
    environment = {**os.environ, **carried(values), **secret_variables(hosts.count)}
    # In a session of its own, Ctrl-C reaches only this process, which then ends the agent in good order.
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    )
