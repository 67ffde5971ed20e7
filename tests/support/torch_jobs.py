"""Starting the ranks of torch_job.py."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cluster.programs import free_ports


def run_job(what, folder, prefixes=((),) * 4, address="127.0.0.1", variables=lambda rank: {"GLOO_SOCKET_IFNAME": "lo"}):
    """`prefixes` has one for each rank's command."""
    folder.mkdir(exist_ok=True)
    place = {"WORLD_SIZE": str(len(prefixes)), "MASTER_ADDR": address, "MASTER_PORT": str(*free_ports(1))}
    processes = []
    for rank, prefix in enumerate(prefixes):
        environment = os.environ | place | {"RANK": str(rank), "NODE_NAME": f"host{rank // 2}"} | variables(rank)
        with (folder / f"rank{rank}.log").open("w") as log:
            command = [*prefix, sys.executable, Path(__file__).with_name("torch_job.py"), what, folder]
            processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
    for process in processes:
        process.wait(300)
    return folder


HANGS = {
    "skips": "rank-mismatch",
    "resizes": "rank-mismatch",
    "sleeps": "rank-absent",
    "killed": "rank-no-dump",
    "blocks": "rank-absent",
}


def assert_names_rank_2(result, what):
    named = [(f["code"], f["rank"], f["node"]) for f in result["findings"] if f["rank"] is not None]
    assert named == [(HANGS[what], 2, "host1")], result["findings"]
    assert result["next_command"] == "nccl-sweep qualify auto-job --node host1"
