"""Real torch jobs of four ranks on gloo: their hangs are diagnosed, and their collectives replayed."""

import json

import pytest
import yaml

from tests.support.torch_jobs import HANGS, assert_names_rank_2, run_job


@pytest.mark.parametrize("what", HANGS)
def test_the_rank_that_hung_the_job_is_named(what, tmp_path, invoke):
    run_job(what, tmp_path)
    for dumps in (tmp_path, tmp_path / "json"):
        done = invoke("diagnose", dumps, *tmp_path.glob("*.log"), "--json")
        assert_names_rank_2(json.loads(done.stdout), what)
    said = " ".join(invoke("diagnose", tmp_path).stdout.split())
    assert (done.returncode, "process group" in said, "torch_job.py:" in said) == (1, True, True), said


def test_a_healthy_job_blames_nobody_and_is_replayed_with_its_groups_and_splits(tmp_path, invoke, cli):
    job = run_job("experts", tmp_path / "job")
    done = invoke("diagnose", job / "pickle", "--json")
    assert (done.returncode, [f["status"] for f in json.loads(done.stdout)["findings"]]) == (0, ["pass"])

    done = cli("replay", job, "--out", tmp_path / "out", "--set", "sweep.backend=gloo")
    assert done.returncode == 0 and "overlap with compute is not modelled" in " ".join(done.stdout.split()), done.stderr
    workload = yaml.safe_load(text := (tmp_path / "out/workload.yaml").read_text())
    assert sorted(workload["groups"].values()) == [[[0, 1], [2, 3]], [[0, 1, 2, 3]]] and "/" not in text
    assert [call["sent_bytes"] for call in workload["collectives"] if "sent_bytes" in call] == [
        [4096, 8192, 12288, 16384]
    ]
    calls = json.loads((tmp_path / "out/run.json").read_text())["workload"]
    assert sorted((c["collective"], c["size_bytes"], c["ranks"], c["calls"], c["time_us"] > 0) for c in calls) == [
        ("all_reduce", 8192, 2, 2, True),
        ("alltoall", 16384, 4, 1, True),
    ]

    (tmp_path / "site.yaml").write_text("{replay: {workload: out/workload.yaml}, sweep: {backend: gloo, max_bytes: 8}}")
    refused = cli("run", tmp_path / "site.yaml", "--out", tmp_path / "few")
    assert (refused.returncode, "The job has 4 ranks" in refused.stdout) == (3, True), refused.stdout
    scaled = cli("run", tmp_path / "site.yaml", "--out", tmp_path / "few", "--set", "replay.scale=true")
    assert (scaled.returncode, "only the first 2 of the job's 4 ranks" in scaled.stdout) == (0, True), scaled.stdout
    assert "another scale" in invoke("compare", tmp_path / "out", tmp_path / "few").stderr
