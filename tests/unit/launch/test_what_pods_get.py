"""Workers get the fabric that the nodes have, and preflight as much of the host as the server admits."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.kube.api import ApiError
from nccl_sweep.components.launch.groups import with_fabric
from nccl_sweep.components.launch.manifests.render import example_launch
from nccl_sweep.components.launch.manifests.spec import Hardware
from nccl_sweep.components.launch.manifests.template import worker_template
from nccl_sweep.components.launch.probing import host_access
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.model.recorder import Recorder, new_record
from tests.support.trees import healthy


def container(config, allocatable):
    launch = replace(example_launch(config, "x", "x"), hardware=Hardware(gpus=8, allocatable=allocatable))
    return worker_template(launch, [])["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("resource", "count"), [("vpc.amazonaws.com/efa", 4), ("rdma/ib", 1), ("nvidia.com/hostdev", 4)]
)
def test_the_nodes_resources_decide_unless_tcp_is_written(resource, count):
    assert int(container(load_config("trainjob"), {resource: 4})["resources"]["limits"][resource]) == count
    assert resource not in container(load_config("tcp-job"), {resource: 4})["resources"]["limits"]
    assert container(load_config("trainjob"), {}) == container(load_config("trainjob", ["fabric=tcp"]), {})


@pytest.mark.parametrize("fabric", ["infiniband", "roce", "efa", "tcpxo"])
def test_the_sweep_is_held_to_the_fabric_that_preflight_found(tmp_path, fabric):
    plan = Plan(run_id="x", started_at=datetime.now(UTC), config=load_config("trainjob"))
    recorder, facts = Recorder(new_record(plan), tmp_path / "run.json"), healthy(tmp_path, fabric).facts(in_sweep=False)
    recorder.apply(Update(facts=[facts]))
    assert with_fabric(plan, recorder.record.site.fabric).job_spec(1).policy.fabric == fabric
    recorder.apply(Update(facts=[replace(facts, in_sweep=True, ports=[], pci=[])]))
    assert recorder.record.site.fabric == fabric


class Refusing:
    """Stands in for an API server whose policy refuses pods that hold a word."""

    def __init__(self, *words):
        self.words = words

    def create(self, pod, dry_run):
        if any(word in str(pod) for word in self.words):
            raise ApiError(403, "denied")


@pytest.mark.parametrize(
    ("refused", "settings", "access"),
    [
        ([], [], (True, True)),
        (["privileged"], [], (True, False)),
        (["hostPath"], [], (False, False)),
        ([], ["kubernetes.preflight_privileged=false"], (True, False)),
        ([], ["kubernetes.host_mounts=false"], (False, False)),
    ],
)
def test_preflight_takes_what_is_admitted(refused, settings, access):
    assert host_access(Refusing(*refused), example_launch(load_config("tcp-job", settings), "x", "x")) == access
