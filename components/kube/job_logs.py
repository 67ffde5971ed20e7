"""The logs of a user's job on Kubernetes, with each host named as its node."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from ..core.nccl_log.scanner import scan_lines
from ..core.nccl_log.summary import HostLog, LogSummary
from ..model.errors import InputError
from .api import CONCURRENCY, Api, ignoring
from .kinds import POD, Object

# By kind, the labels that name it on its pods. Any other kind is found by its pods' owner.
_LABELS = {
    "pytorchjob": ("training.kubeflow.org/job-name",),
    "mpijob": ("training.kubeflow.org/job-name", "mpi-job-name", "mpi_job_name"),
    "jobset": ("jobset.sigs.k8s.io/jobset-name",),
    "trainjob": ("jobset.sigs.k8s.io/jobset-name",),
    "rayjob": ("ray.io/originated-from-cr-name",),
}
_TORCH_RANK = re.compile(r"\[rank(\d{1,7})\]:")


def read_job_logs(api: Api, job: str) -> LogSummary:
    kind, _, name = job.lower().partition("/")
    kind = kind.partition(".")[0].removesuffix("s")
    if not name:
        raise InputError(f'--job "{job}": write KIND/NAME, such as pytorchjob/train')
    if not (pods := [pod for pod in api.items(POD) if pod["spec"].get("nodeName") and _belongs(pod, kind, name)]):
        raise InputError(
            f'--job "{job}": has no pod on a node in the namespace {api.namespace}; they may have been deleted'
        )
    nodes = {_host_name(pod): pod["spec"]["nodeName"] for pod in pods}
    summary, torch_ranks = LogSummary(), dict[str, set[int]]()

    def scan(pod: Object) -> LogSummary:
        ranks = torch_ranks.setdefault(pod["spec"]["nodeName"], set())

        def noting_ranks(line: str) -> str:
            ranks.update([int(match[1])] if (match := _TORCH_RANK.match(line)) else ())
            return line

        return scan_lines(map(noting_ranks, chain.from_iterable(_logs(api, pod))))

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        for pod, own in zip(pods, pool.map(scan, pods), strict=True):
            summary.lines += own.lines
            # A pod that was replaced shares its host name with the new one. mpirun's log holds every host's lines.
            named = nodes | dict.fromkeys(("", _host_name(pod)), pod["spec"]["nodeName"])
            for host, log in own.hosts.items():
                summary.add(LogSummary(hosts={host: log}), named.get(host, host))
    if not summary.world:  # without NCCL_DEBUG=INFO, torch still puts the rank before each line of a traceback
        world = 1 + max(chain([-1], *torch_ranks.values()))
        for node, ranks in torch_ranks.items():
            summary.hosts.setdefault(node, HostLog()).add_ranks(world, ranks)
    return summary


def _host_name(pod: Object) -> str:
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"])


def _belongs(pod: Object, kind: str, name: str) -> bool:
    metadata = pod["metadata"]
    owners = [(owner["kind"].lower(), owner["name"]) for owner in metadata.get("ownerReferences", [])]
    labelled = (metadata.get("labels", {}).get(label) for label in _LABELS.get(kind, ()))
    return (kind, name) in (("pod", metadata["name"]), *owners) or name in labelled


def _logs(api: Api, pod: Object) -> Iterator[Iterator[str]]:
    """Of a container that was restarted, the attempt that failed."""
    for status in pod["status"].get("containerStatuses", []):
        yield _log(api, pod["metadata"]["name"], status["name"], status["restartCount"] > 0)


def _log(api: Api, pod: str, container: str, previous: bool) -> Iterator[str]:
    with ignoring(400, 404, 500):  # it never started, or its node is gone
        yield from api.log(pod, container, previous=previous and "true")
