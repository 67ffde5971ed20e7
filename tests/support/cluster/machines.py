"""What only the lab can do: reach under Kubernetes to the nodes' machines and cables."""

import contextlib
import subprocess
import sys
from pathlib import Path

from tests.support.cluster.api import has_condition
from tests.support.cluster.cluster import GPU
from tests.support.waiting import wait_until

LAB = Path(__file__).parents[1] / "lab" / "lab"
KUBELET_LABELS = ("kubernetes.io/", "beta.kubernetes.io/")


class Lab:
    # A server that a test binds to this address can be reached from pods.
    address = "10.99.0.1"

    def __init__(self, cluster):
        self._cluster = cluster

    def _call(self, *args):
        done = subprocess.run([LAB, *args], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def on_node(self, node, *command):
        return self._call("node", node.removeprefix("node"), *command)

    @contextlib.contextmanager
    def dra_drivers(self, node, *drivers):
        command = [LAB, "node", node.removeprefix("node"), sys.executable, Path(__file__).with_name("dra_plugin.py")]
        with subprocess.Popen([*command, *drivers], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as plugin:
            assert plugin.stdout.readline()
            yield

    def load(self, image_tar):
        self._call("load", image_tar)

    def reset(self):
        """Undo what a test process that was killed may have done to the nodes."""
        for name in self._cluster.nodes:
            subprocess.run(["ip", "link", "set", name, "up"], check=True)
            self._unlimit(name)
            node = self._cluster.node(name)
            labels = {key: None for key in node["metadata"]["labels"] if not key.startswith(KUBELET_LABELS)}
            spec = {"taints": None, "unschedulable": None}
            self._cluster.api.patch(node, {"metadata": {"labels": labels}, "spec": spec})
            extended = {key: None for key in node["status"]["capacity"] if "/" in key}
            self._cluster.set_capacity(name, extended | {GPU: 1})

    @contextlib.contextmanager
    def limited(self, node, rate_mbit_per_s):
        """Limit what the node sends."""
        limit = f"tbf rate {rate_mbit_per_s}mbit burst 128kb latency 50ms"
        self.on_node(node, *f"tc qdisc replace dev eth0 root {limit}".split())
        try:
            yield
        finally:
            self._unlimit(node)

    @contextlib.contextmanager
    def dead_fabric(self, node):
        """Its pods' traffic with other pods vanishes, but for the agents' own, as if that had a network to itself."""
        rule = ["FORWARD", "-p", "tcp", "-m", "multiport", "!", "--ports", "53,29500", "-j", "DROP"]
        self.on_node(node, "iptables", "-I", *rule)
        try:
            yield
        finally:
            self.on_node(node, "iptables", "-D", *rule)

    def _unlimit(self, node):
        if "tbf" in self.on_node(node, "tc", "qdisc", "show", "dev", "eth0"):
            self.on_node(node, "tc", "qdisc", "del", "dev", "eth0", "root")

    @contextlib.contextmanager
    def unplugged(self, node):
        """Pull the node's cable. Kubernetes takes up to a minute to notice."""

        def healthy():
            now = self._cluster.node(node)
            taints = [taint["key"] for taint in now["spec"].get("taints", [])]
            return has_condition(now, "Ready") and not any("node.kubernetes.io/" in key for key in taints)

        subprocess.run(["ip", "link", "set", node, "down"], check=True)
        try:
            yield
        finally:
            subprocess.run(["ip", "link", "set", node, "up"], check=True)
            wait_until(healthy, f"{node} to come back")
