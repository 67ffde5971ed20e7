"""Records that another program wrote, or that somebody edited."""

import json

import pytest

from nccl_sweep.components.model.record import read_record
from tests.support.nccl_tests_output import document
from tests.support.runs import SIZES, on_infiniband, sweep


@pytest.fixture
def stored(tmp_path):
    """Writes a run in which every measurement has these fields."""

    def write(night, **fields):
        record = on_infiniband(sweep(sizes=SIZES[-4:]), night).model_dump(mode="json")
        record["measurements"] = [m | fields for m in record["measurements"]]
        path = tmp_path / f"{night}.json"
        path.write_text(json.dumps(record))
        return path

    return write


@pytest.mark.parametrize("field", ["algorithm", "protocol"])
def test_a_choice_that_is_not_known_is_not_taken_for_the_default(invoke, stored, field):
    known, unknown = stored(0), stored(1, **{field: None}, time_us=1e6)
    judged = json.loads(invoke("analyze", unknown, "--baseline", known, "--pinned", "--json").stdout)
    assert {m[field] for m in judged["measurements"]} == {None}
    assert (judged["verdict"], judged["assessment"]["rating"]) == ("pass", "unknown")
    assert judged["assessment"]["baseline_runs"] == 0
    assert f"does not say which {field}" in judged["assessment"]["summary"]
    warnings = " ".join(json.loads(invoke("compare", known, unknown, "--json").stdout)["warnings"])
    assert f"The {field} of" in warnings
    assert "not left to choose" not in warnings
    assert "=unknown" in invoke("table", unknown).stdout
    tuned = invoke("tune", unknown)
    assert "does not say" in tuned.stdout + tuned.stderr


def test_an_algorithm_that_is_not_known_has_no_ceiling_and_wins_nothing(invoke, stored, tmp_path):
    record = json.loads(stored(0, algorithm=None, time_us=1).read_text())
    record["measurements"] += json.loads(stored(0, algorithm="ring").read_text())["measurements"]
    stored(0).write_text(json.dumps(record))
    judged = json.loads(invoke("analyze", tmp_path / "0.json", "--json", "--out", tmp_path / "out").stdout)
    assert [bool(curve["ceiling"]) for curve in judged["assessment"]["curves"]] == [True, False]
    assert "Lead over the next" not in (tmp_path / "out/report.html").read_text()
    assert not any(m.unconfirmed for m in read_record(stored(1, algorithm=None)).measurements)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("time_us", value) for value in (1e-320, -5, 1e308, float("nan"), float("inf"))),
        ("busbw_gb_per_s", 1e308),
        ("busbw_gb_per_s", -5),
        ("wrong", -1),
        pytest.param("size_bytes", 10**400, id="size_bytes-huge"),
        pytest.param("ranks", 10**400, id="ranks-huge"),
    ],
)
def test_a_figure_that_nothing_can_measure_is_bad_input(invoke, stored, tmp_path, field, value):
    healthy, broken = stored(0), stored(1, **{field: value})
    for command in (["analyze", broken, "--baseline", healthy], ["compare", healthy, broken], ["table", broken]):
        done = invoke(*command)
        assert (done.returncode, f"measurements.0.{field}" in done.stderr) == (2, True)
    [passed_over] = json.loads(invoke("history", tmp_path, "--json").stdout)["unreadable"]
    assert f"measurements.0.{field}" in passed_over


def test_such_a_figure_is_not_imported(invoke, tmp_path):
    (tmp_path / "j.json").write_text(document().replace("40.5", "1e-320"))
    done = invoke("import", tmp_path / "j.json")
    assert (done.returncode, "time_us: 1e-320" in done.stderr) == (2, True)


def test_a_time_of_zero_is_kept_since_nccl_tests_can_print_it(invoke, stored):
    assert invoke("analyze", stored(1, time_us=0), "--baseline", stored(0)).returncode == 0
