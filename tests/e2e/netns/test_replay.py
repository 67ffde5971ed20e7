"""The replay of real DDP and FSDP jobs, against the jobs' own times, on shaped links."""

import json

import pytest

from tests.support.torch_jobs import run_job

pytestmark = pytest.mark.netns


@pytest.mark.parametrize("what", ["ddp", "fsdp"])
def test_a_replay_predicts_the_jobs_time_at_two_speeds(what, hosts, tmp_path, invoke):
    network, outs = hosts(2, rails=1), []
    for mbit_per_s in (50, 100):
        network.limit(mbit_per_s)
        job = run_job(
            what,
            tmp_path / f"job{mbit_per_s}",
            network.prefixes,
            "10.77.0.1",
            lambda _: {"GLOO_SOCKET_IFNAME": "rail0"},
        )
        # A variant that sends through the unshaped link.
        tuning = {"variants": {"control": {"GLOO_SOCKET_IFNAME": "ctl"}}} if (what, mbit_per_s) == ("ddp", 100) else {}
        run = network.start({"tuning": tuning}, "replay", tmp_path / "job50/pickle").finish()
        predicted_s = sum(call["calls"] * call["time_us"] for call in run.record["workload"]) / 1e6
        took_s = json.loads((job / "step0.txt").read_text())
        print(f"{what} at {mbit_per_s} Mbit/s: {predicted_s:.3f} s predicted, {took_s:.3f} s in the job")
        assert predicted_s == pytest.approx(took_s, rel=0.1), run.output
        assert ("The variant control cuts" in invoke("tune", run.out).stdout) == bool(tuning)
        outs.append(run.out)
    conclusion = json.loads(invoke("compare", *outs, "--name=slow", "--name=fast", "--json").stdout)["conclusion"]
    assert "times as fast on fast as on slow" in conclusion


def test_a_nightly_replay_fails_when_a_link_slows(hosts, tmp_path, invoke):
    network, history = hosts(2, rails=1), str(tmp_path / "history")
    call = {"collective": "all_reduce", "size_bytes": "1M", "groups": "all"}
    job = {"ranks": 2, "groups": {"all": [[0, 1]]}, "collectives": [call]}
    config = {"cluster": "link", "profile": "replay", "replay": {"workload": job}, "history": {"url": history}}
    network.limit(80)
    network.run(config)
    assert invoke("baseline", "pin", history).returncode == 0
    network.limit(40, host=1)

    run = network.run(config)

    (finding,) = (finding for finding in run.record["findings"] if finding["code"] == "regression")
    assert finding["status"] == "fail" and finding["message"].startswith("The replay's step took"), run.output
