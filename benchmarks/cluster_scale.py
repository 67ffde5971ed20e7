"""Choosing nodes, starting preflight, following it and cleaning up, at 100 and 1,000 nodes on a real API server.

    python -m benchmarks.cluster_scale [NODES...]

It times `nccl-sweep preflight`, a process of its own, from start to exit. No kubelet runs: a driver marks each pod as
finished and serves synthetic facts as its log, so the time to start a container is not in the figure.
"""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.api_server import api_server, kubelets
from benchmarks.preflight_scale import copy, template
from nccl_sweep.components.core.protocol.frames import to_frames
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.kube.api import Api
from nccl_sweep.components.kube.kinds import POD
from nccl_sweep.components.model.record import read_record


def requests_so_far(api: Api) -> Counter[str]:
    """By the server's own count."""
    counts: Counter[str] = Counter()
    for line in api.lines("/metrics"):
        if line.startswith("apiserver_request_total{"):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
            what = f"{labels['verb']} {labels['resource']}/{labels['subresource']}".rstrip("/")
            if labels["resource"] in ("pods", "nodes") and labels["subresource"] != "status":
                counts["429" if labels["code"] == "429" else what] += int(line.split()[-1])
    return counts


def measure(count: int, folder: Path) -> str:
    (folder / "tree").mkdir()
    facts = replace(template(folder / "tree"), in_sweep=False)
    updates = {f"node-{n}": Update(facts=[copy(facts, n)], complete=True) for n in range(count)}
    logs = {node: "\n".join(to_frames(0, [update])).encode() for node, update in updates.items()}
    command = [sys.executable, "-m", "nccl_sweep.pipelines.cli", "preflight", "tcp-job", "--json"]
    command += ["--set", "fabric=infiniband", "--set", f"kubernetes.kubeconfig={folder / 'user.kubeconfig'}"]
    with api_server(folder) as api, kubelets(api, folder, logs), (folder / "run.json").open("w") as output:
        before, started = requests_so_far(api), time.monotonic()
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        wall_s = time.monotonic() - started
        requests = requests_so_far(api) - before
        assert not list(api.items(POD)), "pods were left behind"
    record = read_record(folder / "run.json")
    assert len(record.facts) == count, [finding for finding in record.findings if finding.status == "warn"][:3]
    return (
        f"{count} nodes: {wall_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1000:.0f} MB; "
        + ", ".join(f"{n} {what}" for what, n in sorted(requests.items()))
    )


def main() -> None:
    for count in [int(argument) for argument in sys.argv[1:]] or [100, 1000]:
        with TemporaryDirectory() as folder:
            print(measure(count, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
