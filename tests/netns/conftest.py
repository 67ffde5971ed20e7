import os
import shutil
import subprocess

import pytest

from tests.netns.network import Network


@pytest.fixture
def hosts(tmp_path):
    """`hosts(count, rails=1)` makes a Network."""
    if os.geteuid() or not shutil.which("tc") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("making network namespaces needs root and iproute2")
    networks = []

    def make(count, rails=1):
        folder = tmp_path / f"network{len(networks)}"
        folder.mkdir()
        networks.append(Network(count, rails, folder))
        networks[-1].build()
        return networks[-1]

    yield make
    for network in networks:
        network.remove()
