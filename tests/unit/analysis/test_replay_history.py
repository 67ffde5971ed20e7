import math
import random
from dataclasses import replace

import pytest

from nccl_sweep.components.analysis.analyze import analyze, analyze_and_save
from nccl_sweep.components.analysis.compare.sides import compare, latest_alike
from nccl_sweep.components.analysis.history.archive import Archive
from nccl_sweep.components.analysis.history.coverage import last_swept
from nccl_sweep.components.analysis.history.marking import pin
from nccl_sweep.components.analysis.history.store import Store
from nccl_sweep.components.analysis.history.trend import trend_of
from nccl_sweep.components.analysis.tuning.replay import advise_replay
from nccl_sweep.components.core.types.workloads import Replayed, StepTime
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.figures import check_figures
from nccl_sweep.components.report.headline import headline_text
from tests.support.runs import MIB, cell, found, run, sweep


def replay(night, passes_ms=(100, 100, 100), calls=4, swept=()):
    call = {"collective": "all_reduce", "size_bytes": MIB, "calls": calls}
    return run(
        night,
        list(swept),
        selected_nodes=["n0", "n1", "n2", "n3"],
        config={
            "profile": "standard" if swept else "replay",
            "replay": {"workload": {"collectives": [call], "notes": [f"of night {night}"]}},
        },
        scaling_measurements=[cell(MIB, purpose="replay")],
        workload=[Replayed(**call, ranks=32, time_us=passes_ms[0] * 1e3 / calls)],
        step_times=[StepTime(name="default", times_us=[ms * 1e3 for ms in passes_ms])],
    )


def steady(count=10):
    return [replay(night) for night in range(count)]


def alarms(record):
    return [(finding.code, finding.status) for finding in record.findings if finding.status in ("warn", "fail")]


@pytest.mark.parametrize("swept", [(), sweep()])
def test_a_slower_step_is_a_regression(swept):
    earlier = [replay(night, swept=swept) for night in range(5)]
    record = analyze(replay(5, (125, 124, 126), swept=swept), earlier)
    (finding,) = found(record, "regression")
    assert record.verdict == "fail"
    assert finding.message == "The replay's step took 125 ms, against 100 ms in 5 earlier runs. Every pass was slow."
    assert analyze(record.model_copy(deep=True)) == record


def test_an_unchanged_step_says_what_it_could_have_seen_and_leaves_no_node_stale():
    record = analyze(replay(10), steady())
    assert alarms(record) == []
    assert (
        "The replay's step took 100 ms, against 100 ms in 10 earlier runs. "
        "A step of 105 ms or more would have been noticed."
    ) in headline_text(record)


@pytest.mark.parametrize("swept", [(), sweep()])
@pytest.mark.parametrize(
    ("passes_ms", "earlier_ms", "expected"),
    [
        ((125, 125, 100), [100] * 10, ("transient-loss", "pass")),
        ((125, 125, 125), [100] * 4, ("regression", "warn")),
        ((190, 190, 190), [100, 135, 74, 122, 82, 110], ("too-noisy", "warn")),
    ],
)
def test_only_a_clear_slowdown_fails(passes_ms, earlier_ms, expected, swept):
    earlier = [replay(night, [ms] * 3, swept=swept) for night, ms in enumerate(earlier_ms)]
    findings = analyze(replay(10, passes_ms, swept=swept), earlier).findings
    assert [(f.code, f.status) for f in findings if "replay's step" in f.message] == [expected]


def test_a_lasting_slowdown_that_few_runs_cannot_prove_never_becomes_usual():
    history = [replay(night, [ms] * 3) for night, ms in enumerate([100, 102, 98, 102, 98])]
    for night in range(5, 15):
        history.append(analyze(replay(night, [112] * 3), history))
        assert alarms(history[-1]) == [("too-noisy", "warn")]


def test_a_slowdown_that_outlives_the_healthy_replays_is_still_reported(tmp_path):
    config = Config(cluster="prod", history={"url": str(tmp_path)})
    for night in range(6):
        analyze_and_save(replay(night, [100 if night < 5 else 125] * 3), config)
    for night in (6, 7):
        for expired in sorted(tmp_path.glob("prod/*.json"))[:-1]:
            expired.unlink()
        record = analyze_and_save(replay(night, [125] * 3), config)
        assert alarms(record) == [("regression", "fail"), ("baseline-lost", "warn")]


def test_the_sweep_and_the_replay_each_say_whether_they_have_a_baseline():
    text = headline_text(analyze(replay(10, swept=sweep()), steady()))
    assert "No baseline for this sweep" in text and "against 100 ms in 10 earlier runs" in text
    earlier = [replay(night, swept=sweep()) for night in range(5)]
    text = headline_text(analyze(replay(5, [300] * 3, calls=8, swept=sweep()), earlier))
    assert text.startswith("PASS") and "The sweep shows no regression" in text and "The replay has no baseline" in text


def test_a_replay_by_hand_does_not_stand_for_the_sweeps(tmp_path):
    archive = Archive(Store(str(tmp_path), None), "prod")
    archive.save(replay(1))
    assert pin(replace(archive), [], []).startswith("Pinned night-1.")
    archive.save(run(0))
    assert pin(replace(archive), [], []).startswith("Pinned night-0.")
    assert last_swept(archive.earlier_runs().runs)["n0"] == run(0).started_at


def test_launches_that_differ_by_chance_seldom_alarm():
    """Passes of one launch agree, so they cannot clear it, and one cell has no neighbours to learn its noise from."""
    rng = random.Random(0)

    def trial():
        *earlier, tonight = (replay(night, [100 * math.exp(rng.gauss(0, 0.05))] * 3) for night in range(6))
        return bool(found(analyze(tonight, earlier), "regression"))

    assert sum(trial() for _ in range(1000)) <= 10


def test_the_history_shows_when_a_step_got_slower(tmp_path):
    archive = Archive(Store(str(tmp_path), None), "prod")
    for night in range(12):
        archive.save(replay(night, [100 if night < 6 else 130] * 3))
    assert trend_of(archive).summary == "replay, 4 nodes got slower on 2025-01-07, from 100 ms to 130 ms (+30%)."


def test_clusters_are_compared_by_their_sweeps_when_their_jobs_differ():
    sides = {"a": [replay(0, swept=sweep(380))], "b": [replay(0, calls=8, swept=sweep(190))]}
    comparison = compare(sides)
    assert not comparison.replay and comparison.conclusion == comparison.panels[0].conclusion
    assert any(
        warning.startswith("Only the sweeps are compared. b: replays another") for warning in comparison.warnings
    )
    assert latest_alike([replay(1), *sides["a"], replay(-1, calls=8, swept=sweep())]) == sides["a"]
    with pytest.raises(InputError, match="b: replays another job"):
        compare({"a": [replay(0)], "b": [replay(0, calls=8)]})


@pytest.mark.parametrize(
    ("a_ms", "b_ms", "winner"),
    [((268, 275, 271), (336, 286, 325), False), ((100,) * 3, (110,) * 3, False), ((100,) * 3, (120,) * 3, True)],
)
def test_a_replay_wins_only_beyond_what_launches_differ_by(a_ms, b_ms, winner):
    conclusion = compare({"a": [replay(0, a_ms)], "b": [replay(1, b_ms)]}).conclusion
    assert ("times as fast on a as on b" in conclusion) == winner


@pytest.mark.parametrize(("times_us", "advised"), [([268, 275, 271], False), ([200, 202, 204], True)])
def test_a_setting_is_advised_only_beyond_the_scatter_of_the_passes(times_us, advised):
    record = replay(0)
    record.step_times.append(StepTime(name="other", times_us=times_us, alternated_us=[336, 286, 325]))
    assert advise_replay(record, 0.05).summary.startswith("The variant other cuts") == advised


@pytest.mark.parametrize("times_us", [[], [1e3, -1.0], [1e-320]])
def test_impossible_step_times_are_bad_input(times_us):
    record = replay(0)
    record.step_times = [StepTime(name="default", times_us=times_us)]
    with pytest.raises(InputError, match=r"run\.json: step_times\.0"):
        check_figures(record, "run.json")
