import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.network import Network


@contextlib.contextmanager
def _networks(folder):
    if os.geteuid() or not shutil.which("tc") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("making network namespaces needs root and iproute2")
    with contextlib.ExitStack() as stack:

        def make(count, rails=1):
            network = Network(count, rails, Path(tempfile.mkdtemp(prefix="network", dir=folder)))
            stack.callback(network.remove)
            network.build()
            for prefix in network.prefixes:  # BBR, where it is the default, leaves part of a link unused at times
                subprocess.run(
                    [*prefix, "sh", "-c", "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"], check=True
                )
            return network

        yield make


@pytest.fixture
def hosts(tmp_path):
    """`hosts(count, rails=1)` makes a Network."""
    with _networks(tmp_path) as make:
        yield make


@pytest.fixture(scope="module")
def module_hosts(tmp_path_factory):
    with _networks(tmp_path_factory.mktemp("hosts")) as make:
        yield make
