import dataclasses
import itertools
import json
import random

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.core.types.software import Software
from tests.support.runs import MIB, SIZES, found, on_infiniband, run, sweep
from tests.support.simulation import trial

THREE = [16 * MIB, 32 * MIB, 64 * MIB]


def slowed(night=20, loss=0.2, sizes=THREE, **fields):
    return run(night, sweep(loss=dict.fromkeys(sizes, loss)), **fields)


def steady(count, **fields):
    return [run(night, **fields) for night in range(count)]


def statuses(record):
    return [finding.status for finding in found(record, "regression")]


def test_the_simulation_in_small():
    assert sum([finding.status for finding in trial(seed, 0.10)] == ["fail"] for seed in range(60)) >= 57
    assert sum(bool(trial(1000 + seed, 0)) for seed in range(100)) <= 1


def test_the_finding_gives_the_sizes_the_loss_and_what_changed():
    earlier = [on_infiniband(sweep(), night) for night in range(5)]
    for record in earlier:
        record.software = Software(nccl="2.27.7", image="a", settings={"NCCL_DEBUG": "INFO"})
    record = on_infiniband(slowed().measurements, 9, driver="580.2", firmware="28.43.1")
    record.software = Software(nccl="2.28.9", settings={"NCCL_IB_TC": "96"})
    record.nodes[3] = "n9"
    (finding,) = found(analyze(record, earlier), "regression")
    assert finding.status == record.verdict == "fail"
    assert finding.message == (
        "all_reduce lost 20% from 16 MiB to 64 MiB against 5 earlier runs. Changed since: driver 570.1 -> 580.2, "
        "NIC firmware 28.41.1000 -> 28.43.1, NCCL 2.27.7 -> 2.28.9, NCCL_IB_TC unset -> 96, nodes n3 -> n9."
    )


@pytest.mark.parametrize(("count", "pinned", "expected"), [(0, False, []), (4, False, ["warn"]), (1, True, ["fail"])])
def test_few_baselines_only_warn_unless_pinned(count, pinned, expected):
    assert statuses(analyze(slowed(), steady(count), pinned=pinned)) == expected


def test_one_run_named_five_times_is_one_baseline():
    assert analyze(slowed(), steady(1) * 5 + [slowed()]).assessment.baseline_runs == 1


@pytest.mark.parametrize(
    "other",
    [
        {"cluster": "staging"},
        {"site": {"machine_type": "p4d.24xlarge", "topology": {"rack": ["a"]}}},
        {"site": {"machine_type": "p5.48xlarge", "topology": {"rack": ["a", "b"]}}},
        {"site": {"shared_gpu": True}},
        {"engine": "nccl-tests"},
        {"measurements": sweep(nodes=2)},
        {"measurements": sweep(dtype="bfloat16")},
        {"started_at": "2030-01-01T00:00:00Z"},
    ],
)
def test_only_like_runs_are_a_baseline(other):
    here = {"site": {"machine_type": "p5.48xlarge", "topology": {"rack": ["c"]}}}
    record = analyze(slowed(**here), steady(6, **other))
    assert statuses(record) == []
    assert record.assessment.baseline_summary.startswith("The baseline starts" if "engine" in other else "No baseline")


def test_without_a_baseline_the_nearest_run_says_why():
    earlier = [run(0, sweep(nodes=2), engine="nccl-tests"), run(1, sweep(dtype="bfloat16"))]
    summary = analyze(slowed(), earlier).assessment.baseline_summary
    assert summary.endswith("The nearest has dtype bfloat16 (here float32).")


def test_judging_again_without_baselines_keeps_a_regression():
    first = analyze(slowed(), steady(5))
    assert first.verdict == "fail"
    assert analyze(first.model_copy(deep=True)) == first
    assert analyze(first, [slowed(night) for night in range(5)]).verdict == "pass"


def test_a_record_that_only_its_verdict_calls_incomplete_stays_so(invoke, tmp_path):
    (tmp_path / "run.json").write_text(run(verdict="incomplete").model_dump_json(exclude={"complete"}))
    assert invoke("analyze", tmp_path, "--json").returncode == 3


def test_named_baselines_need_no_cluster_or_date_and_may_be_in_another_rack():
    earlier = steady(5, cluster=None, started_at=None, site={"topology": {"rack": ["a"]}})
    assert statuses(analyze(slowed(site={"topology": {"rack": ["b"]}}), earlier)) == ["fail"]


def test_each_size_has_its_own_noise():
    rng = random.Random(1)
    rough = SIZES[:8]
    earlier = [run(night, sweep(loss={size: rng.uniform(-0.3, 0.3) for size in rough})) for night in range(14)]
    assert statuses(analyze(slowed(loss=0.25, sizes=rough[2:5]), earlier)) == []
    assert statuses(analyze(slowed(loss=0.08), earlier)) == ["fail"]


def test_a_large_change_inside_the_noise_says_what_the_noise_is():
    earlier = [*steady(6), *(run(night, sweep(300)) for night in range(6, 10))]
    assert "where the noise between runs is 11%" in analyze(run(20, sweep(330)), earlier).assessment.baseline_summary


def test_a_run_that_failed_for_a_slow_uplink_is_no_baseline():
    faulty = steady(5, findings=[{"code": "slow-uplink", "status": "fail", "message": "slow"}])
    assert analyze(slowed(), faulty).assessment.baseline_runs == 0


def test_one_wild_baseline_hides_nothing():
    assert statuses(analyze(slowed(loss=0.1), [*steady(6), run(6, sweep(100))])) == ["fail"]


def test_a_gain_or_a_small_loss_is_no_regression():
    assert statuses(analyze(slowed(loss=-0.3), steady(9))) == statuses(analyze(slowed(loss=0.04), steady(9))) == []


def test_one_size_measured_once_only_warns():
    assert statuses(analyze(slowed(loss=0.6, sizes=[8]), steady(9))) == ["warn"]


def test_a_loss_that_was_gone_when_measured_again_does_not_count():
    record = analyze(slowed(repeat_measurements=sweep(sizes=THREE, purpose="confirm")), steady(9))
    assert (record.verdict, statuses(record)) == ("pass", [])
    assert found(record, "transient-loss")
    record.repeat_measurements = [dataclasses.replace(m, purpose="tuning") for m in record.repeat_measurements]
    assert statuses(analyze(record, steady(9))) == ["fail"]


def test_records_need_only_the_fields_that_the_format_promises(invoke, tmp_path):
    kept = {"collective", "size_bytes", "time_us", "algbw_gb_per_s", "busbw_gb_per_s"}
    for record in [*steady(5), slowed()]:
        data = record.model_dump(mode="json", include={"format_version", "run_id", "ranks", "nodes", "measurements"})
        data["measurements"] = [{key: m[key] for key in kept} for m in data["measurements"]]
        (tmp_path / f"{record.run_id}.json").write_text(json.dumps(data))
    (tmp_path / "notes.txt").write_text("not a run")
    result = invoke("analyze", tmp_path / "night-20.json", "--baseline", tmp_path, "--json")
    assert result.returncode == 1
    codes = {(finding["code"], finding["status"]) for finding in json.loads(result.stdout)["findings"]}
    assert codes == {("regression", "fail"), ("history-unreadable", "warn")}


def test_real_repeats_warn_only_of_a_steady_difference(shared, invoke):
    def judged(sample, others):
        options = [word for other in others for word in ("--baseline", other)]
        result = invoke("analyze", sample, *options, "--json")
        assert result.returncode == 0
        return [f for f in json.loads(result.stdout)["findings"] if f["code"] == "regression"]

    folder = shared / "samples/nccl-tests"
    slow, fast = sorted(folder.glob("frontera-ib-ring-4node-*"))
    (finding,) = judged(slow, [fast])
    assert finding["status"] == "warn"
    assert "to 256 MiB" in finding["message"]
    for protocol in ("default", "ll", "simple"):
        repeats = itertools.permutations(sorted(folder.glob(f"proto-{protocol}-*")))
        assert [f for sample, *others in repeats for f in judged(sample, others[:1])] == []


def test_a_doubtful_slowdown_beside_a_sure_one_does_not_soften_it():
    loss = dict.fromkeys(THREE, 0.2)
    earlier = [run(night, sweep() + sweep(collective="all_gather") * (night > 5)) for night in range(8)]
    assert statuses(analyze(run(20, sweep(loss=loss) + sweep(loss=loss, collective="all_gather")), earlier)) == ["fail"]
