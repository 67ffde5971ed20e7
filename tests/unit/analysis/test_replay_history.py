import math
import random

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.analysis.compare.sides import compare, latest_alike
from nccl_sweep.components.analysis.history.archive import Archive
from nccl_sweep.components.analysis.history.store import Store
from nccl_sweep.components.analysis.history.trend import trend_of
from nccl_sweep.components.core.types.workloads import Replayed, StepTime
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.figures import check_figures
from nccl_sweep.components.report.headline import headline_text
from tests.support.runs import MIB, cell, found, run, sweep


def replay(night, passes_ms=(100, 100, 100), calls=4, swept=(), **cell_fields):
    call = {"collective": "all_reduce", "size_bytes": MIB, "calls": calls}
    return run(
        night,
        list(swept),
        selected_nodes=["n0", "n1", "n2", "n3"],
        config={"replay": {"workload": {"collectives": [call], "notes": [f"of night {night}"]}}},
        scaling_measurements=[cell(MIB, purpose="replay", **cell_fields)],
        workload=[Replayed(**call, ranks=32, time_us=passes_ms[0] * 1e3 / calls)],
        step_times=[StepTime(name="default", times_us=[ms * 1e3 for ms in passes_ms])],
    )


def steady(count=10):
    return [replay(night) for night in range(count)]


def alarms(record):
    return [(finding.code, finding.status) for finding in record.findings if finding.status in ("warn", "fail")]


def test_a_slower_step_is_a_regression():
    record = analyze(replay(10, (125, 124, 126)), steady())
    (finding,) = found(record, "regression")
    assert record.verdict == "fail"
    assert finding.message.startswith(
        "replay lost 20% against 10 earlier runs. It was still there when measured again."
    )
    assert finding.evidence == ["replay: 125 ms, usually 100 ms give or take 1.0%"]


def test_an_unchanged_step_says_what_it_could_have_seen_and_leaves_no_node_stale():
    record = analyze(replay(10), steady())
    assert alarms(record) == []
    assert (
        "The replay shows no regression against 10 earlier runs (+0.0%). "
        "The smallest slowdown that it could have seen is 5% in the replay."
    ) in headline_text(record)


@pytest.mark.parametrize(
    ("tonight", "earlier", "expected"),
    [
        ({"passes_ms": (125, 125, 100)}, 10, []),
        ({"passes_ms": (125, 125, 125)}, 4, [("regression", "warn")]),
        ({"passes_ms": (200, 200, 200), "calls": 8}, 10, []),
    ],
)
def test_only_a_confirmed_slowdown_of_the_same_job_fails(tonight, earlier, expected):
    assert alarms(analyze(replay(10, **tonight), steady(earlier))) == expected


def test_a_sweep_without_a_regression_does_not_hide_the_replays():
    earlier = [replay(night, swept=sweep()) for night in range(5)]
    record = analyze(replay(5, (125, 125, 125), swept=sweep()), earlier)
    assert record.assessment.baseline_summary.startswith("Against 5 earlier runs, replay lost 20%.")
    assert record.assessment.curves[0].label == "all_reduce"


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
    assert latest_alike([replay(1), *sides["a"]]) == sides["a"]
    with pytest.raises(InputError, match="b: replays another job"):
        compare({"a": [replay(0)], "b": [replay(0, calls=8)]})


@pytest.mark.parametrize("times_us", [[], [1e3, -1.0], [1e-320]])
def test_impossible_step_times_are_bad_input(times_us):
    record = replay(0)
    record.step_times = [StepTime(name="default", times_us=times_us)]
    with pytest.raises(InputError, match=r"run\.json: step_times\.0"):
        check_figures(record, "run.json")
