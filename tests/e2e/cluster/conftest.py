"""Fixtures for tests on a real cluster; docs/test-cluster.md lists them."""

import contextlib
import os
import threading
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.cluster import seaweedfs
from tests.support.cluster.argo import Argo, install_definitions
from tests.support.cluster.cluster import GPU, Cluster, Images, NodeChanges
from tests.support.cluster.crds import defined
from tests.support.cluster.machines import Lab
from tests.support.cluster.operators import Operators
from tests.support.cluster.proxy import ApiProxy
from tests.support.cluster.runs import Runs
from tests.support.cluster.site import Site
from tests.support.receiver import receiver
from tests.support.waiting import turn_at

KUBECONFIG = os.environ.get("NCCL_SWEEP_TEST_KUBECONFIG")
IMAGE = os.environ.get("NCCL_SWEEP_TEST_IMAGE")
LAB_STATE = os.environ.get("NCCL_SWEEP_LAB_STATE")
ON_LAB = bool(KUBECONFIG and LAB_STATE) and Path(KUBECONFIG).parent == Path(LAB_STATE)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.cluster)
            if "s3" in item.fixturenames:
                item.add_marker(pytest.mark.argo)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Not a fixture, so that the lock covers fixtures of every scope and waiting is not timed."""
    needs_turn = KUBECONFIG and item.get_closest_marker("cluster")
    with turn_at(KUBECONFIG) if needs_turn else contextlib.nullcontext():
        return (yield)


@pytest.fixture(scope="session")
def cluster():
    if not KUBECONFIG:
        pytest.skip("no test cluster: run `make test-cluster`, or set NCCL_SWEEP_TEST_KUBECONFIG")
    if not (ON_LAB or IMAGE):
        pytest.skip("set NCCL_SWEEP_TEST_IMAGE to an image that this cluster's nodes can run")
    cluster = Cluster(KUBECONFIG, Images() if ON_LAB else Images(worker=IMAGE, steps=IMAGE))
    cluster.remove_abandoned_namespaces()
    if ON_LAB:
        Lab(cluster).reset()
    for node in cluster.nodes:
        if GPU not in cluster.node(node)["status"]["capacity"]:
            cluster.set_capacity(node, {GPU: 1})
    yield cluster
    cluster.client.close()


@pytest.fixture(scope="session")
def lab(cluster):
    if not ON_LAB:
        pytest.skip("needs the lab's own nodes and images: run `make test-cluster`")
    return Lab(cluster)


@pytest.fixture
def make_namespace(cluster):
    with contextlib.ExitStack() as stack:
        yield lambda enforce=None: stack.enter_context(cluster.namespace(enforce))


@pytest.fixture
def namespace(make_namespace):
    return make_namespace()


@pytest.fixture
def baseline_namespace(make_namespace):
    return make_namespace("baseline")


@pytest.fixture
def leftovers(cluster):
    return cluster.leftovers


@pytest.fixture
def nodes(cluster):
    changes = NodeChanges(cluster)
    yield changes
    changes.undo()


@pytest.fixture
def limit_link(lab):
    with contextlib.ExitStack() as stack:
        yield lambda node, mbit: stack.enter_context(lab.limited(node, mbit))


@pytest.fixture
def define(cluster):
    with contextlib.ExitStack() as stack:
        yield lambda crd: stack.enter_context(defined(cluster.api, crd))


@pytest.fixture
def kubeconfig_for(cluster, tmp_path):
    def write(namespace, service_account):
        path = tmp_path / f"{namespace}.{service_account}.kubeconfig"
        return cluster.write_kubeconfig(path, token=cluster.token(namespace, service_account))

    return write


@pytest.fixture
def api_proxy(cluster, tmp_path):
    with ApiProxy(cluster, tmp_path / "proxy.kubeconfig") as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
        proxy.drop_streams()


@pytest.fixture(scope="module")
def operators(cluster, tmp_path_factory):
    installed = Operators(cluster, tmp_path_factory.mktemp("manifests"), ON_LAB)
    yield installed
    installed.remove()


@pytest.fixture
def runs(cluster, namespace, tmp_path):
    return Runs(cluster, namespace, tmp_path / "results")


@pytest.fixture(scope="module")
def s3(cluster, lab, tmp_path_factory):
    install_definitions(cluster)
    with seaweedfs.seaweedfs(tmp_path_factory.mktemp("s3"), lab.address) as endpoint:
        yield endpoint


@pytest.fixture
def site(cluster, lab, s3, make_namespace, invoke, tmp_path):
    steps, workers, bucket = make_namespace("baseline"), make_namespace("baseline"), f"b{uuid4().hex[:12]}"
    store = seaweedfs.client(s3)
    store.mkdir(bucket)
    with receiver(lab.address) as server, Argo(cluster, steps, tmp_path, s3, bucket) as argo:
        site = Site(cluster, argo, workers, invoke, server, store, bucket)
        yield site
        site.uninstall()
