"""What it takes for one of NCCL's choices to beat another."""

import math

import pytest

from nccl_sweep.components.core.tuning.comparisons import choice_comparisons, differences, standing
from nccl_sweep.components.core.tuning.ranking import Forced, Ranking
from nccl_sweep.components.core.types.cells import Measurement

RING, TREE = Forced("ring", "default"), Forced("tree", "default")


def cell(time_us, algorithm="default", size=8, **fields):
    fields = {"time_stdev_us": 0.1, "samples": 5, "ranks": 16, **fields}
    return Measurement(collective="all_reduce", size_bytes=size, algorithm=algorithm, time_us=time_us, **fields)


def curve(times_us, algorithm="default", **fields):
    return [cell(time_us, algorithm, 8 << place, **fields) for place, time_us in enumerate(times_us)]


@pytest.mark.parametrize(
    ("tree_us", "outcome"),
    [
        ([80] * 9 + [101], 1),
        ([80] * 8 + [101] * 2, 0),
        ([98] * 10, 0),
        ([120] * 8 + [99] * 2, -1),
        ([120] * 7 + [99] * 3, 0),
    ],
)
def test_a_win_takes_nine_pairings_in_ten_and_a_slowdown_three_in_four(tree_us, outcome):
    alternated = [cell(100, "ring")] * 3 + [cell(time_us, "tree") for time_us in tree_us]
    assert Ranking([cell(100, "ring"), cell(80, "tree")], alternated, 0.05).margin(8, TREE, RING).outcome == outcome


@pytest.mark.parametrize(("stdev_us", "outcome"), [(0.1, 1), (None, 0)])
def test_without_samples_on_either_side_a_tenth_is_noise(stdev_us, outcome):
    ranking = Ranking([cell(100, "ring"), cell(93, "tree", time_stdev_us=stdev_us)], [], 0.05)
    assert ranking.margin(8, TREE, RING).outcome == outcome


def test_repeats_that_agree_by_luck_take_their_neighbours_noise():
    cells = curve([100] * 3, "ring") * 3 + curve([60, 80, 60], "tree") + curve([100, 80, 100], "tree")
    assert Ranking(cells, [], 0.05).margin(16, TREE, RING).outcome == 0


@pytest.mark.parametrize(
    ("tree_us", "wins", "slowdowns"),
    [([70, 100, 100, 130], [], [64]), ([130, 100, 100, 70], [], []), ([100, 70, 70, 100], [16, 32], [])],
)
def test_one_size_alone_counts_only_as_a_slowdown_at_the_top(tree_us, wins, slowdowns):
    (comparison,) = choice_comparisons(curve([100] * 4) + curve(tree_us, "tree"), [], 0.05)
    found = [[margin.size_bytes for margin in standing(comparison.margins[TREE], outcome)] for outcome in (1, -1)]
    assert found == [wins, slowdowns]


def test_a_choice_that_nccl_did_not_run_wins_nothing():
    assert choice_comparisons(curve([100] * 2) + curve([70] * 2, "tree", observed_algorithm="ring"), [], 0.05) == []


@pytest.mark.parametrize(("control_us", "outcome"), [([100, 100], 1), ([80, 120], 0), ([50, 90], 0), ([50, 50], -1)])
def test_every_run_of_a_variant_must_beat_every_run_of_the_control(control_us, outcome):
    (found,) = differences(map(cell, control_us), [cell(80), cell(80)], 0.05)
    assert (found.outcome, found.lead) == (outcome, pytest.approx(math.log(sum(control_us) / 160)))
