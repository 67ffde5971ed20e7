"""Which runs make the baseline, and what is said when it is lost."""

import bz2
import gzip
import json
import lzma
import random
import shutil

import pytest

from nccl_sweep.components.analysis.analyze import analyze, analyze_and_save
from nccl_sweep.components.analysis.history import archive as history
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.record import read_record
from tests.conftest import ROOT
from tests.support.runs import SIZES, found, run, sweep
from tests.unit.model.test_record import holds

TOP = SIZES[-6:]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def nightly(folder):
    """Judges and saves a run. Measured again, it gave `again`, or the same."""

    def judge(night, busbw=380, again=None, **fields):
        repeats = sweep(again or busbw, sizes=TOP, purpose="confirm")
        record = run(night, sweep(busbw, sizes=TOP), repeat_measurements=repeats, **fields)
        return analyze_and_save(record, Config(cluster="prod", history={"url": str(folder)}))

    return judge


def finding(code, status, node=None, **fields):
    return {"code": code, "status": status, "node": node, "message": "Seen.", **fields}


def expire(folder, *nights):
    for night in nights:
        (path,) = folder.glob(f"prod/*-night-{night}.json")
        path.unlink()


@pytest.mark.parametrize(
    ("seen", "counts"),
    [
        (finding("socket-fallback", "fail"), False),
        (finding("a-check-of-a-later-release", "fail", "n1"), False),
        (finding("below-ceiling", "warn"), False),
        (finding("rdma-counters", "warn", "n1"), False),
        (finding("gpu-counters", "warn", "n1"), False),
        (finding("intermittent", "warn"), False),
        (finding("below-ceiling", "pass"), True),
        (finding("stale-nodes", "fail"), True),
        (finding("gpu-count", "fail", "left-out"), True),
    ],
)
def test_a_run_that_measured_a_fault_is_no_baseline(seen, counts):
    earlier = [run(night, findings=[seen], selected_nodes=["n0", "n1", "n2", "n3", "left-out"]) for night in range(5)]
    assessment = analyze(run(9), earlier).assessment
    assert assessment.baseline_runs == 5 * counts
    assert (f"had a fault ({seen['code']})" in assessment.baseline_summary) != counts


@pytest.mark.parametrize(("steady_nights", "nightly_loss"), [(0, 0.02), (3, 0.02), (20, 0.02), (0, 0.002)])
def test_a_drift_is_reported_before_12_percent_and_from_then_on(nightly, steady_nights, nightly_loss):
    speeds = [1.0] * steady_nights + [s for n in range(70) if (s := (1 - nightly_loss) ** n) > 0.88]
    verdicts = [nightly(night, 380 * speed).verdict for night, speed in enumerate(speeds)]
    assert set(verdicts[verdicts.index("fail") :]) == {"fail"}


@pytest.mark.parametrize(("busbw", "verdict"), [(380, "pass"), (300, "fail")])
def test_runs_over_sockets_leave_the_baseline_once_the_fabric_is_used(nightly, busbw, verdict):
    for night in range(15):
        nightly(night, 3 if night < 10 else 380, software={"transport": "socket" if night < 10 else "ib"})
    record = nightly(15, busbw, software={"transport": "ib"})
    assert (record.verdict, record.assessment.baseline_runs) == (verdict, 5)


def test_a_drift_is_reported_through_noise():
    def caught(seed):
        rng, earlier = random.Random(seed), []
        for night in range(7):
            record = run(night, sweep(loss=dict.fromkeys(SIZES, 1 - 0.98**night), rng=rng))
            earlier.append(analyze(record, earlier))
        return any(found(record, "regression") for record in earlier)

    assert all(map(caught, range(5)))


def test_a_drift_shows_in_runs_that_are_too_old_to_be_read_whole(nightly, folder, monkeypatch):
    archive = history.Archive(history.Store(str(folder)), "prod")
    for night in range(100):
        archive.save(run(night, sweep(380 * 0.999**night, sizes=TOP)))
    monkeypatch.setattr(history, "_BUDGET_BYTES", 1)
    monkeypatch.setattr(history, "_BATCH_BYTES", 1)
    record = nightly(100, 380 * 0.999**100)
    assert record.assessment.baseline_runs == 14
    assert "little by little" in found(record, "regression")[0].message


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_a_compressed_history_counts(nightly, folder, invoke, suffix, compress):
    for night in range(5):
        nightly(night)
    invoke("baseline", "exclude", folder, "night-1")
    for place, path in enumerate(sorted(folder.rglob("*.json"), reverse=True)):
        path.with_suffix(f".json.{suffix}").write_bytes(compress(path.read_bytes()))
        if place:  # one is there twice
            path.unlink()
    (folder / f"cut-short.json.{suffix}").write_bytes(compress(b"{}" * 100)[:20])
    record = nightly(5, 300)
    assert (record.assessment.baseline_runs, len(found(record, "regression"))) == (4, 1)
    assert "cut-short" in found(record, "history-unreadable")[0].message


def test_a_run_can_be_taken_out_and_put_back(nightly, folder, invoke):
    nightly(0, 100)
    nightly(1)
    assert "Excluded night-0" in invoke("baseline", "exclude", folder, "night-0").stdout
    assert "Excluded: night-0." in invoke("baseline", "show", folder).stdout
    assert [run["mark"] for run in json.loads(invoke("history", folder, "--json").stdout)["runs"]] == ["excluded", None]
    assert found(nightly(2, 300), "regression")
    for action, run_id in (("exclude", "night-9"), ("include", "night-1")):
        assert invoke("baseline", action, folder, run_id).returncode == 2
    invoke("baseline", "include", folder, "night-0")
    assert found(nightly(3, 300), "too-noisy")


@pytest.mark.parametrize("note_too", [False, True])
def test_a_pinned_run_that_is_gone_is_reported_until_the_pin_ends(nightly, folder, invoke, note_too):
    nightly(0)
    invoke("baseline", "pin", folder)
    if note_too:
        nightly(1)
        shutil.rmtree(folder / "prod/.baselines")
    expire(folder, 0)
    shown = invoke("baseline", "show", folder).stdout
    assert ("Lost: the pin names night-0" in shown, "Pinned" in shown) == (True, False)
    for night in (2, 3):
        record = nightly(night)
        assert (record.verdict, "night-0" in found(record, "baseline-lost")[0].message) == ("warn", True)
    invoke("baseline", "unpin", folder)
    assert nightly(4).verdict == "pass"


def test_a_slowdown_that_outlives_the_healthy_runs_is_still_reported(nightly, folder, invoke):
    for night in range(6):
        nightly(night, 380 if night < 5 else 300)
    expire(folder, *range(5))
    for night in (6, 7):
        record = nightly(night, 300)
        assert (record.verdict, len(found(record, "baseline-lost"))) == ("fail", 1)
        expire(folder, night - 1)
    invoke("baseline", "accept", folder)
    assert nightly(8, 300).verdict == "pass"


def test_a_sweep_that_is_slow_one_night_in_three_is_intermittent(nightly):
    records = [nightly(night, 300 if night % 3 == 2 else 380, again=380) for night in range(12)]
    assert [night for night, record in enumerate(records) if record.verdict != "pass"] == [8, 11]
    (seen,) = found(records[8], "intermittent")
    assert (seen.status, seen.node, "slow in 3 of the last 9 runs" in seen.message) == ("warn", None, True)
    assert records[11].assessment.detectable_loss < 0.1, "the slow nights have not become noise"
    assert len(found(analyze(records[11], records[:11]), "intermittent")) == 1


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (["01", "", "12", "", "", "13"], ["n1"]),
        (["01", "", "01", "", "", "01"], [None]),
        (["01", "", "", "", "", "01"], []),
        (["01", "23", "02", "13", "23", "03"], []),
    ],
)
def test_a_node_is_named_only_if_it_stands_out_across_nights(nightly, pairs, expected):
    for night, pair in enumerate(pairs):
        slow = finding("transient-slowdown", "pass", nodes=[f"n{index}" for index in pair])
        record = nightly(night, findings=[slow] if pair else [])
    assert [seen.node for seen in found(record, "intermittent")] == expected


def test_a_history_in_format_1_opens_whole_and_is_a_baseline(folder, invoke):
    """Real runs of `make run`, with a pin that was ended. These files are never regenerated."""
    shutil.copytree(ROOT / "tests/data/format-1/history", folder)
    paths = sorted(folder.glob("local/*.json"))
    assert all(holds(read_record(path).model_dump(mode="json"), json.loads(path.read_text())) for path in paths)

    def judged(run_id):
        record = read_record(paths[0]).model_copy(update={"run_id": run_id, "started_at": None})
        return analyze(record, config=Config(history={"url": str(folder)}))

    assert (judged("a").assessment.baseline_runs, found(judged("a"), "history-unreadable")) == (4, [])
    max(folder.glob("local/.baselines/*")).unlink()
    assert judged("b").assessment.baseline_pinned
    assert len(json.loads(invoke("history", folder, "--json").stdout)["runs"]) == 4


@pytest.mark.parametrize("name", ["torch-three-ranks", "nccl-tests-three-ranks"])
def test_a_run_of_nccl_in_format_1_is_a_baseline(name):
    path = ROOT / f"tests/data/format-1/{name}.json"
    record = analyze(read_record(path).model_copy(update={"run_id": "later"}), [read_record(path)], pinned=True)
    assert all(curve.usual for curve in record.assessment.curves if curve.main)
    assert (record.assessment.baseline_runs, found(record, "regression")) == (1, [])
