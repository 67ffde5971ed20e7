"""The history in a real S3 server, SeaweedFS, on loopback."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from nccl_sweep.components.analysis.analyze import analyze_and_save, compare_clusters
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.errors import InputError
from tests.support.cluster.programs import free_ports
from tests.support.cluster.seaweedfs import client, seaweedfs
from tests.support.runs import found, prepared, run, sweep


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as address:
        yield address


@pytest.fixture(autouse=True)
def credentials(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "writer")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "writer-secret")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def config(endpoint, credentials):
    bucket = f"b{uuid4().hex[:12]}"
    client(endpoint).mkdir(bucket)
    return Config(cluster="prod", history={"url": f"s3://{bucket}/nightly", "endpoint": endpoint})


def test_concurrent_runs_make_a_baseline_that_a_loss_fails_until_it_is_accepted(config, endpoint, invoke):
    url = config.history.url
    assert prepared(config).reference.baselines == []
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda night: analyze_and_save(run(night), config), range(6)))
    assert len(client(endpoint).find(url)) == 6, "one object for each run, and no probe left behind"
    client(endpoint).pipe_file(f"{url}/prod/20250103T120000Z-torn.json", b'{"run_id": "to')

    plan = prepared(config)
    reference, last_swept = plan.reference, plan.last_swept
    assert {cell.runs for cell in reference.baselines[0].by_size} == {6}
    assert sorted(last_swept) == ["n0", "n1", "n2", "n3"]

    def slow(night):
        again = sweep(300, purpose="confirm")
        return analyze_and_save(run(night, sweep(300), repeat_measurements=again), config)

    record = slow(6)
    assert [finding.status for finding in found(record, "regression")] == ["fail"]
    assert "torn.json" in found(record, "history-unreadable")[0].message
    assert slow(7).verdict == "fail"

    trend = json.loads(invoke("history", url, "--endpoint", endpoint, "--json").stdout)
    assert [shift["run_id"] for shift in trend["lines"][0]["shifts"]] == ["night-6"]
    assert invoke("baseline", "accept", url, "--endpoint", endpoint).returncode == 0
    assert not found(slow(8), "regression")


def test_clusters_in_one_bucket_are_compared(config):
    for name, busbw in (("prod", 380), ("prod/b [é*]", 190)):
        analyze_and_save(run(0, sweep(busbw), cluster=name), config.model_copy(update={"cluster": name}))
    assert compare_clusters(config.history, []).conclusion.startswith("prod is 100% faster than prod/b [é*]")


@pytest.mark.parametrize(("key", "secret"), [("reader", "reader-secret"), ("writer", "not-the-secret")])
def test_plan_refuses_credentials_that_cannot_write(config, monkeypatch, key, secret):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    with pytest.raises(InputError, match=r"cannot be written.*credentials") as refusal:
        prepared(config)
    assert secret not in str(refusal.value)


def test_a_server_that_has_gone_away_loses_no_result():
    (port,) = free_ports(1)
    with socket.socket() as held:  # bound and not listening, so every connection is refused
        held.bind(("127.0.0.1", port))
        config = Config(cluster="prod", history={"url": "s3://gone/x", "endpoint": f"http://127.0.0.1:{port}"})
        record = analyze_and_save(run(), config)
    assert record.verdict == "warn"
    assert found(record, "history-unavailable")
    assert record.assessment.curves[0].plateau_busbw_gb_per_s == pytest.approx(380, rel=0.01)
