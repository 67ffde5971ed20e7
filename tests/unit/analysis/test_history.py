import importlib.util
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from nccl_sweep.components.analysis.analyze import analyze_and_save, compare_clusters
from nccl_sweep.components.analysis.history.trend import level_starts
from nccl_sweep.components.core.types.findings import Evidence
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import parse_config
from nccl_sweep.components.model.record import write_record
from nccl_sweep.components.runtime.parameters import check_for_pods
from tests.support.runs import SIZES, found, prepared, run, sweep


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def nightly(folder):
    """Judges and saves a run whose launch measured every size again, with the same result."""

    def judge(night, busbw=380, cluster="prod", nodes=4, **fields):
        cells = {"busbw": busbw, "sizes": SIZES[-6:], "nodes": nodes}
        fields = {"repeat_measurements": sweep(**cells, purpose="confirm"), "cluster": cluster, **fields}
        config = Config(cluster=cluster, history={"url": str(folder)})
        return analyze_and_save(run(night, sweep(**cells), **fields), config)

    return judge


@pytest.mark.parametrize(("healthy_nights", "verdict"), [(5, "fail"), (2, "warn")])
def test_a_lasting_loss_is_not_normal_until_it_is_accepted(nightly, invoke, folder, healthy_nights, verdict):
    assert {nightly(night).verdict for night in range(healthy_nights)} == {"pass"}
    assert {nightly(night, 300).verdict for night in range(5, 45)} == {verdict}
    assert "begins with night-5, and holds 40 runs" in invoke("baseline", "accept", folder).stdout
    assert nightly(45, 300).verdict == "pass"
    assert nightly(46, 250).verdict == "fail"


def test_a_loss_that_the_launch_did_not_measure_again_only_warns(nightly):
    for night in range(5):
        nightly(night)
    assert [f.status for f in found(nightly(5, 300, repeat_measurements=[]), "regression")] == ["warn"]


def test_a_pinned_run_can_fail_the_next_until_it_is_unpinned(nightly, invoke, folder):
    nightly(0)
    assert "Pinned night-0" in invoke("baseline", "pin", folder).stdout
    assert "Pinned: night-0" in invoke("baseline", "show", folder).stdout
    record = nightly(1, 300)
    assert (record.verdict, record.assessment.baseline_pinned) == ("fail", True)
    invoke("baseline", "unpin", folder)
    assert nightly(2, 300).verdict == "warn"


def test_a_file_can_be_pinned_in_a_new_history(nightly, invoke, folder, tmp_path):
    write_record(run(0, cluster=None, started_at=None), tmp_path / "golden.json")
    assert invoke("baseline", "pin", folder, tmp_path / "golden.json", "--cluster", "prod").returncode == 0
    assert nightly(1, 300).verdict == "fail"


def test_a_saved_run_is_never_changed_and_is_not_its_own_baseline(nightly, folder):
    nightly(0)
    (path,) = folder.glob("*/*")
    before = path.read_bytes()
    assert nightly(0, 100).assessment.baseline_runs == 0
    assert [path.read_bytes() for path in folder.glob("*/*")] == [before]


def test_concurrent_runs_a_crash_and_a_damaged_record_cost_nothing_else(nightly, folder):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(nightly, range(6)))
    (folder / "prod" / ".20250107T020000Z-crashed.json.1234").write_text('{"run_id": "cra')
    (folder / "prod" / "20250102T020000Z-night-1.json").write_text('{"run_id": "nig')
    record = nightly(7)
    assert record.assessment.baseline_runs == 5
    (finding,) = found(record, "history-unreadable")
    assert (finding.status, len(finding.evidence)) == ("warn", 1)
    assert "night-1.json" in finding.message


def test_large_records_are_read_only_as_far_back_as_needed(nightly, folder):
    nightly(0)
    (folder / "prod" / "20240101T000000Z-never-reached.json").write_text("{")
    big = [Evidence(name="log", text="x" * (4 << 20))]
    for night in range(1, 18):
        write_record(run(night, evidence=big), folder / "prod" / f"202501{night + 1:02}T020000Z-night-{night}.json")
    record = nightly(20)
    assert record.assessment.baseline_runs == 16
    assert not found(record, "history-unreadable")


def test_a_history_that_cannot_be_written_stops_the_plan_but_loses_no_result(nightly, folder):
    folder.write_text("a file where the folder was")
    with pytest.raises(InputError, match="cannot be written"):
        prepared(Config(history={"url": str(folder)}))
    record = nightly(0)
    assert (record.verdict, len(record.assessment.curves)) == ("warn", 1)
    assert "not added to the history" in found(record, "history-unavailable")[0].message


def test_a_pipeline_refuses_a_folder_that_would_die_with_the_pod(folder):
    with pytest.raises(InputError, match=r"lost with it; set history\.volume_claim"):
        check_for_pods(Config(history={"url": str(folder)}))
    assert not folder.exists()


@pytest.mark.parametrize(
    "history",
    [
        {"url": "ftp://host/x"},
        {"url": "s3://key:hunter2@bucket/x"},
        {"url": "s3://bucket/x?token=hunter2"},
        {"url": "s3://"},
        {"url": "s3://b", "endpoint": "https://key:hunter2@host"},
        {"url": "s3://b", "endpoint": "key:hunter2@host"},
        {"url": "s3://b", "volume_claim": "c"},
        {"url": "/data", "secret": "s"},
    ],
)
def test_a_bad_history_is_refused_without_repeating_a_credential(history):
    with pytest.raises(InputError, match="history") as refusal:
        parse_config(json.dumps({"history": history}), "site.yaml")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(bool(importlib.util.find_spec("gcsfs")), reason="needs an install without the gcs extra")
def test_a_missing_driver_names_its_extra(invoke):
    assert "nccl-sweep[gcs]" in invoke("history", "gs://bucket/x").stderr


def test_a_name_cannot_leave_the_history(nightly, folder, invoke):
    for night in range(2):
        record = nightly(night, cluster="..", run_id=f"../../[é*]{night}")
    assert record.assessment.baseline_runs == 1
    assert list(folder.parent.iterdir()) == [folder]
    assert json.loads(invoke("history", folder, "--json").stdout)["cluster"] == ".."


def test_nodes_that_no_run_reaches_are_reported_after_a_week(nightly, folder):
    selected = {"selected_nodes": ["n0", "n1", "n2", "n3", "busy"]}
    nightly(0, **selected)
    assert not found(nightly(7, nodes=2, **selected), "stale-nodes")
    record = nightly(8, nodes=2, selected_nodes=[*selected["selected_nodes"], "new"])
    assert list(record.assessment.stale_nodes) == ["n2", "n3", "busy"]
    assert found(record, "stale-nodes")[0].node is None
    last_swept = prepared(Config(cluster="prod", history={"url": str(folder)})).last_swept
    assert {node: moment.day for node, moment in last_swept.items()} == {"n0": 9, "n1": 9, "n2": 1, "n3": 1}


def test_history_marks_where_the_level_changed_and_why(nightly, invoke, folder, tmp_path):
    for night in range(16):
        nightly(night, 380 if night < 10 else 320, software=Software(nccl="2.27.7" if night < 10 else "2.28.9"))
    result = invoke("history", folder, "--json", "--out", tmp_path / "page")
    trend = json.loads(result.stdout)
    assert trend["summary"].startswith(
        "all_reduce, 4 nodes, at 8 GiB got slower on 2025-01-11, from 380 GB/s to 320 GB/s (-16%). "
        "Changed then: NCCL 2.27.7 -> 2.28.9."
    )
    assert [run["regression"] for run in trend["runs"]] == [False] * 10 + [True] * 6
    assert "2.28.9" in (tmp_path / "page/history.html").read_text()


def test_noise_and_one_bad_night_are_no_change_of_level():
    rng = random.Random(0)
    values = [100 * rng.gauss(1, 0.02) for _ in range(300)]
    values[50] = 40
    assert level_starts(values) == []
    values[200:230] = [0.85 * value for value in values[200:230]]
    assert level_starts(values) == [200, 230]


@pytest.mark.parametrize("runs", [4, 7, 10, 16])
def test_few_noisy_runs_show_no_change_of_level(runs):
    rng = random.Random(0)
    assert sum(bool(level_starts([rng.lognormvariate(0, 0.2) for _ in range(runs)])) for _ in range(500)) <= 5


def test_records_copied_in_by_hand_count(nightly, folder, invoke):
    for night in range(5):
        write_record(run(night), folder / f"night-{night}" / "run.json")
    assert nightly(5, 300).verdict == "fail"
    assert len(json.loads(invoke("history", folder, "--json").stdout)["runs"]) == 6


def test_analyze_reads_the_history_up_to_the_run_and_adds_nothing(nightly, folder, invoke, tmp_path):
    for night in (0, 1, 5):
        nightly(night)
    write_record(run(3), tmp_path / "run.json")
    result = invoke("analyze", tmp_path / "run.json", "--set", f"history.url={folder}", "--json")
    assert json.loads(result.stdout)["assessment"]["baseline_runs"] == 2
    assert len(list(folder.glob("*/*"))) == 3


def test_clusters_are_compared_as_they_are_now(nightly, folder):
    for night in range(4):
        nightly(night, 100 if night < 2 else 380, "a", software=Software(nccl="old" if night < 2 else "new"))
        nightly(night, 190, "b")
    history = Config(history={"url": str(folder)}).history
    comparison = compare_clusters(history, ["a", "b"])
    assert [len(side.run_ids) for side in comparison.sides] == [2, 4]
    assert comparison.conclusion.startswith("a is 100% faster than b")
    with pytest.raises(InputError, match='no sweep of "c"; it has a, b'):
        compare_clusters(history, ["a", "c"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["history", "{}/absent"], "holds no run"),
        (["history", "{}"], "choose one with --cluster, from a, b"),
        (["history", "{}", "--cluster", "c"], "choose from a, b"),
        (["baseline", "pin", "{}", "nope", "--cluster", "a"], "the latest are night-0"),
        (["baseline", "accept", "{}", "--cluster", "a"], "no slowdown to accept"),
    ],
)
def test_bad_usage_names_the_remedy(nightly, folder, invoke, arguments, words):
    nightly(0, cluster="a")
    nightly(0, cluster="b")
    result = invoke(*(argument.format(folder) for argument in arguments))
    assert result.returncode == 2
    assert words in result.stderr
