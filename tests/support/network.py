"""Hosts made of network namespaces, with links of known speed and no route out.

Each host has a control link, `ctl`, and one data link for each rail: `rail0`, `rail1` and so on. With no
rails, the control link carries the data too.
"""

import json
import os
import secrets
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import COMMAND


def ip(*arguments):
    subprocess.run(["ip", *map(str, arguments)], check=True, capture_output=True)


def _shaping(mbit_per_s):
    return f"root tbf rate {round(mbit_per_s * 1000)}kbit burst 128kb latency 50ms".split()


class Network:
    def __init__(self, count, rails, folder):
        self.names = [f"host{index}" for index in range(count)]
        self.rails = rails
        self._folder = folder
        self._prefix = f"ns{secrets.token_hex(3)}"
        self._switch = f"{self._prefix}-switch"
        self._made = []
        self._runs = []

    def build(self):
        links = ["ctl", *(f"rail{rail}" for rail in range(self.rails))]
        for namespace in (self._switch, *map(self._namespace, range(len(self.names)))):
            ip("netns", "add", namespace)
            self._made.append(namespace)
            ip("-n", namespace, "link", "set", "lo", "up")
        for subnet, link in enumerate(links):
            ip("-n", self._switch, "link", "add", link, "up", "type", "bridge")
            for host in range(len(self.names)):
                here, port = self._namespace(host), f"{link}-{host}"
                ip("-n", self._switch, "link", "add", port, "type", "veth", "peer", "name", link, "netns", here)
                ip("-n", self._switch, "link", "set", port, "master", link, "up")
                ip("-n", here, "addr", "add", f"10.77.{subnet}.{host + 1}/24", "dev", link)
                ip("-n", here, "link", "set", link, "up")

    def remove(self):
        for run in self._runs:
            run.stop()
        for namespace in self._made:
            ip("netns", "delete", namespace)

    def limit(self, mbit_per_s, host=None, rail=None):
        """What a host sends on a data link. By default every host and every rail."""
        links = [f"rail{link}" for link in (range(self.rails) if rail is None else [rail])] or ["ctl"]
        for index in range(len(self.names)) if host is None else [host]:
            for link in links:
                self.limit_link(mbit_per_s, index, link)

    def limit_link(self, mbit_per_s, host, link):
        ip("netns", "exec", self._namespace(host), "tc", "qdisc", "replace", "dev", link, *_shaping(mbit_per_s))

    def rack(self, rail, hosts, uplink_mbit_per_s):
        """Move the hosts' links of that rail to a switch of their own, behind an uplink."""
        switch, ends = f"rack{rail}-{hosts[0]}", [f"{end}{rail}-{hosts[0]}" for end in ("up", "down")]
        ip("-n", self._switch, "link", "add", switch, "up", "type", "bridge")
        ip("-n", self._switch, "link", "add", ends[0], "type", "veth", "peer", "name", ends[1])
        for port in (ends[0], *(f"rail{rail}-{host}" for host in hosts)):
            ip("-n", self._switch, "link", "set", port, "master", switch, "up")
        ip("-n", self._switch, "link", "set", ends[1], "master", f"rail{rail}", "up")
        for end in ends:
            ip("netns", "exec", self._switch, "tc", "qdisc", "replace", "dev", end, *_shaping(uplink_mbit_per_s))

    def cut(self, host, rail=0):
        """At the switch, so that the host's own link stays up and its packets just vanish."""
        ip("-n", self._switch, "link", "set", f"rail{rail}-{host}", "nomaster")

    @property
    def prefixes(self):
        return [["ip", "netns", "exec", self._namespace(host)] for host in range(len(self.names))]

    def start(self, config, *words):
        """`nccl-sweep run` on every host, with one gloo rank for each rail."""
        folder = self._folder / f"run{len(self._runs)}"
        folder.mkdir()
        sweep = {"backend": "gloo", "ranks_per_node": self.rails or 1, **config.get("sweep", {})}
        rank_env = [{"GLOO_SOCKET_IFNAME": f"rail{rail}"} for rail in range(self.rails)]
        (folder / "config.yaml").write_text(json.dumps({"rank_env": rank_env, **config, "sweep": sweep}))
        processes = []
        for index, name in enumerate(self.names):
            place = ["--nnodes", str(len(self.names)), "--node-rank", str(index), "--master-addr", "10.77.0.1"]
            command = [*COMMAND, *(words or ["run"]), str(folder / "config.yaml"), "--out", str(folder / name), *place]
            with (folder / f"{name}.log").open("w") as log:
                processes.append(
                    subprocess.Popen(
                        [*self.prefixes[index], *command],
                        env={**os.environ, "NODE_NAME": name},
                        stdout=log,
                        stderr=log,
                    )
                )
        self._runs.append(Run(processes, folder / self.names[0], folder))
        return self._runs[-1]

    def run(self, config):
        return self.start(config).finish()

    def _namespace(self, host):
        return f"{self._prefix}-{host}"


@dataclass
class Run:
    processes: list  # by host
    out: Path  # node 0's results
    logs: Path

    @property
    def record(self):
        """As far as it has come."""
        path = self.out / "run.json"
        return json.loads(path.read_text()) if path.exists() else {"measurements": [], "findings": []}

    @property
    def exit_status(self):
        return self.processes[0].returncode

    @property
    def output(self):
        return "\n".join(f"--- {path.name}\n{path.read_text()}" for path in sorted(self.logs.glob("*.log")))

    def wait_for_cells(self, count):
        while len(self.record["measurements"]) < count:
            assert self.processes[0].poll() is None, self.output
            time.sleep(0.02)

    def finish(self, timeout_s=400):
        for process in self.processes:
            process.wait(timeout_s)
        return self

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()
