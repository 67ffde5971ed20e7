"""Real nights on shaped links, into a real Pushgateway and Prometheus."""

import json
import subprocess

import pytest
import requests

from tests.conftest import ROOT
from tests.support.cluster.programs import free_ports, running
from tests.support.receiver import receiver
from tests.support.waiting import wait_until

PROGRAMS, MONITORING = ROOT / ".cache/cluster/monitoring/usr/bin", ROOT / "configs/monitoring"
DAY_S = 15  # in place of the rules' 26 hours


def test_the_rules_own_tests(lab):
    done = subprocess.run(
        [PROGRAMS / "promtool", "test", "rules", MONITORING / "rules.test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def prometheus(lab, tmp_path, monkeypatch):
    """Gives a function that queries it."""
    gateway, server = (("127.0.0.1", port) for port in free_ports(2))
    (tmp_path / "rules.yaml").write_text((MONITORING / "rules.yaml").read_text().replace("26 * 3600", str(DAY_S)))
    scrape = {"job_name": "gateway", "honor_labels": True, "static_configs": [{"targets": [f"127.0.0.1:{gateway[1]}"]}]}
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yaml"]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings | {"scrape_configs": [scrape]}))
    monkeypatch.setenv("NCCL_SWEEP_PUSHGATEWAY_URL", f"http://127.0.0.1:{gateway[1]}")

    def start(name, address, *options):
        command = [PROGRAMS / name, f"--web.listen-address=127.0.0.1:{address[1]}", *options]
        return running(command, tmp_path / f"{name}.log", address)

    def query(text):
        answer = requests.get(f"http://127.0.0.1:{server[1]}/api/v1/query", {"query": text}, timeout=10)
        assert answer.ok, answer.text
        return answer.json()["data"]["result"]

    options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    with start("prometheus-pushgateway", gateway, "--persistence.file="), start("prometheus", server, *options):
        yield query


def test_good_slow_slow_good_and_no_run(prometheus, runs, cluster, limit_link, monkeypatch, tmp_path):
    def await_alerts(*names):
        def firing():
            return sorted(alert["metric"]["alertname"] for alert in prometheus('ALERTS{alertstate="firing"}'))

        wait_until(lambda: firing() == list(names), firing, 3 * DAY_S)

    slow, panels = cluster.nodes[2], json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [
        t["expr"].replace('="$cluster"', '="tcp"').replace('="$settings"', '!=""') for p in panels for t in p["targets"]
    ]
    settings = {
        "locate": "auto",
        "sweep.min_bytes": "1M",
        "sweep.max_bytes": "1M",
        "history.url": str(tmp_path / "history"),
    }
    with receiver() as chat:
        monkeypatch.setenv("NCCL_SWEEP_WEBHOOK_URL", chat.secret["NCCL_SWEEP_WEBHOOK_URL"])
        for is_slow in (False, True, True, False):
            for node in cluster.nodes[:3]:
                limit_link(node, 50 if is_slow and node == slow else 100)
            with runs.command(settings, nodes=3) as command:
                output = command.communicate()[0]
            assert command.returncode == is_slow, output
            await_alerts(*["NcclSweepFailed", "NcclSweepNodeBlamed"] * is_slow)
            if is_slow:  # CPUs have no ceiling
                assert [query for query in queries if not prometheus(query) and "ceiling_ratio" not in query] == []
    await_alerts("NcclSweepStale")
    assert [text.split(" on ")[0] for text in chat.messages()] == ["New", "Still failing", "Resolved"], chat.messages()
    assert f"slow-node ({slow})" in chat.messages()[0].splitlines()[0]
