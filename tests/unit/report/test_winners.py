import pytest

from nccl_sweep.components.core.tuning.ranking import rankings
from nccl_sweep.components.report.curves import curves
from nccl_sweep.components.report.pages.winners import compare_choices, winners_table
from tests.support.report_records import cell, forced, sweep


def ranking(cells):
    (only,) = rankings(cells, [], 0.05).values()
    return only


def comparison(*cells):
    (only,) = choice_comparisons(ranking(cells))
    return only


def test_a_clear_lead_wins():
    result = comparison(forced("ring", 100, time_stdev_us=1), forced("tree", 150, time_stdev_us=1))
    assert (result.fastest, result.lead) == (["Ring"], pytest.approx(0.5))


def test_nothing_is_crowned_inside_the_spread():
    assert comparison(forced("ring", 100, time_stdev_us=15), forced("tree", 120, time_stdev_us=15)).fastest == [
        "Ring",
        "Tree",
    ]


def test_many_samples_see_through_a_wide_spread():
    wide = {"time_stdev_us": 15, "samples": 100}
    assert comparison(forced("ring", 100, **wide), forced("tree", 120, **wide)).fastest == ["Ring"]


def test_nothing_is_crowned_by_a_hair_however_steady_the_samples():
    assert comparison(forced("ring", 100, time_stdev_us=0), forced("tree", 103, time_stdev_us=0)).lead is None
    assert comparison(forced("ring", 100), forced("tree", 108)).lead is None


def test_the_default_does_not_compete_with_the_choice_that_it_made():
    default = cell(time_us=101, observed_algorithm="ring")
    result = comparison(default, forced("ring", 100), forced("tree", 200))
    assert (result.fastest, result.default_ran, result.gain) == (["Ring"], "Ring", None)
    assert not choice_comparisons(ranking([default, forced("ring", 60)]))


def test_two_readings_of_one_choice_that_disagree_widen_the_noise():
    default = cell(time_us=140, observed_algorithm="ring")
    assert comparison(default, forced("ring", 100), forced("tree", 135)).fastest == ["Ring", "Tree"]


def test_a_silent_fall_back_never_carries_the_asked_name():
    cells = [forced("ring", 100), forced("tree", 200), forced("nvls", 10, observed_algorithm="ring")]
    assert [curve.choice for curve in curves(cells)] == ["Ring", "Tree"]


def test_an_unconfirmed_winner_is_marked_and_a_wrong_one_is_left_out():
    cells = [forced("ring", 100), forced("tree", 50, observed_algorithm=None), forced("nvls", 10, wrong=1)]
    assert comparison(*cells).fastest == ["Tree (unconfirmed)"]


def test_neighbouring_sizes_share_a_row_and_the_gain_over_the_default_is_shown():
    rows = [[getattr(entry, "text", entry) for entry in row] for row in winners_table(ranking(sweep(128))).rows]
    assert [(sizes, fastest, gain != "–") for sizes, fastest, _, _, gain in rows] == [
        ("8 B to 512 KiB", "Tree LL", False),
        ("1 MiB to 16 MiB", "Tree Simple", False),
        ("32 MiB to 128 MiB", "Ring Simple", True),
        ("256 MiB to 8 GiB", "Ring Simple", False),
    ]


def choice_comparisons(ranked):
    return [found for size in ranked.by_size if (found := compare_choices(ranked, size))]
