"""The entry point of the zip that travels to the nodes. Each role imports only what it needs, to start sooner."""

import argparse
import atexit
import gc
import gzip
import json
import os
import sys
from pathlib import Path


def main() -> None:
    # Imports, and each call to a large job, make many objects that the collector would scan again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = _parser().parse_args()
    if arguments.role == "rank":
        from .ranks.server import serve_calls

        serve_calls(arguments.channel, arguments.engine)
    from ..core.protocol.job_spec import JobSpec
    from ..core.types.codec import decode
    from ..core.types.credentials import resolved

    job_spec = decode(JobSpec, resolved(json.loads(gzip.decompress(arguments.job_spec.read_bytes())), os.environ))
    if arguments.role == "probe":
        _probe({**os.environ, **job_spec.env}, arguments.root, arguments.in_sweep)
    else:
        from .lifetime import run_agent

        sys.exit(run_agent(job_spec, arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="nccl-sweep node")
    roles = parser.add_subparsers(dest="role", required=True)
    rank, probe, agent = map(roles.add_parser, ("rank", "probe", "agent"))
    rank.add_argument("--channel", type=int, required=True)
    rank.add_argument("--engine", required=True)
    for role in (probe, agent):
        role.add_argument("--job-spec", type=Path, required=True)
    probe.add_argument("--root", type=Path, default=Path("/"))
    probe.add_argument("--in-sweep", action="store_true", help="this process has the devices that the ranks will have")
    agent.add_argument("--nnodes", type=int, required=True)
    place = agent.add_mutually_exclusive_group(required=True)
    place.add_argument("--node-rank", type=int)
    place.add_argument("--node-rank-from", metavar="VARIABLE", help="a variable whose value ends in the node rank")
    agent.add_argument("--master-addr", required=True)
    agent.add_argument("--master-port", type=int, required=True)
    agent.add_argument("--linger", action="store_true", help="stay until ended, where exiting would restart the pod")
    agent.add_argument("--until-stdin-closes", action="store_true", help="end with the process that started this one")
    return parser


def _probe(environment: dict[str, str], root: Path, in_sweep: bool) -> None:
    from ..core.protocol.frames import to_frames
    from ..core.protocol.identity import node_name
    from ..core.protocol.updates import Update
    from .probes.gather import gather_facts

    facts = gather_facts(node_name(), root, environment, in_sweep=in_sweep)
    print(*to_frames(0, [Update(facts=[facts], complete=True)]), sep="\n", flush=True)
