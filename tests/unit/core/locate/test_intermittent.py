"""Parts that are slow in every third test, in simulated clusters."""

from collections import Counter

import pytest

from benchmarks.locating import names
from nccl_sweep.components.core.locate.blame import Background, blame
from nccl_sweep.components.core.locate.intermittent import chance_of, slow_at_times
from tests.support.simulated_clusters import cluster, findings, found


def every_third(simulated, affected, first=0):
    """The tests for which `affected(pair)` holds run at half speed in every third round that has one."""
    steady, rounds = simulated.measure, {}

    def measure(trial):
        hit = affected(trial.pair) and rounds.setdefault(len(simulated.rounds), len(rounds)) % 3 == first
        return steady(trial) * (0.5 if hit else 1)

    simulated.measure = measure
    return simulated


@pytest.mark.parametrize("count", [3, 4, 9, 40])
def test_a_node_that_is_slow_one_time_in_three_is_named(count):
    simulated = every_third(cluster(count, rails=1), lambda pair: "n0001" in pair)
    (finding,) = findings(simulated)
    assert (finding.code, finding.status, finding.node) == ("intermittent", "warn", "n0001")
    assert "in 16 of 48 tests" in finding.message
    assert all(max(Counter(n for pair in {t.pair for t in r} for n in pair).values()) == 1 for r in simulated.rounds)


def test_a_link_that_is_slow_one_time_in_three_blames_neither_node():
    (finding,) = findings(every_third(cluster(20), lambda pair: pair == ("n0002", "n0003")))
    assert (finding.code, finding.node, finding.all_nodes) == ("intermittent", None, ["n0002", "n0003"])


def test_of_two_nodes_neither_is_named():
    assert found(every_third(cluster(2), lambda pair: True)) == [("intermittent", "warn", None)]


def test_an_uplink_that_is_slow_one_time_in_three_blames_no_node():
    simulated = cluster(20, rails=1, group_size=4)
    behind = set(names(4))
    (finding,) = findings(every_third(simulated, lambda pair: len(behind.intersection(pair)) == 1))
    assert (finding.code, finding.node, set(finding.all_nodes)) == ("intermittent", None, behind)


def test_a_pair_that_was_slow_before_the_search_is_followed_up_though_the_survey_finds_it_fine():
    simulated = every_third(cluster(40), lambda pair: "n0001" in pair, first=2)
    assert found(simulated, simulated.search([("n0000", "n0001")])) == [("intermittent", "warn", "n0001")]


def test_one_bad_moment_passes_and_is_kept_for_later_runs():
    simulated = cluster(20)
    steady = simulated.measure
    simulated.measure = lambda t: steady(t) * (0.5 if len(simulated.rounds) == 1 and "n0004" in t.pair else 1)
    every = blame(simulated.layout, simulated.search(), Background())
    assert ({finding.status for finding in every}, slow_at_times(every)) == ({"pass"}, {("n0004", "n0005")})


def test_the_odds_are_those_of_fishers_tea_tasting():
    assert (chance_of(4, 4, 0, 4), chance_of(3, 4, 1, 4), chance_of(0, 4, 2, 4)) == (1 / 70, 17 / 70, 1)


def dipping(simulated, speed):
    """Other traffic slows every third test of each pair."""
    steady, counts = simulated.measure, Counter()

    def measure(trial):
        counts[trial.pair] += 1
        return steady(trial) * (speed if trial.purpose == "follow-up" and counts[trial.pair] % 3 == 0 else 1)

    simulated.measure = measure
    return simulated


def test_a_deep_fault_is_seen_among_shallow_dips():
    simulated = every_third(dipping(cluster(8, rails=1), 0.8), lambda pair: "n0001" in pair)
    assert found(simulated) == [("intermittent", "warn", "n0001")]


def test_a_pair_that_is_often_slow_like_all_others_is_neither_cleared_nor_blamed():
    simulated = dipping(cluster(8, rails=1), 0.5)
    assert found(simulated, simulated.search([("n0000", "n0001")])) == [("search", "unknown", None)]


@pytest.mark.parametrize("count", [2, 4])
def test_shallow_dips_in_every_pair_raise_nothing_and_cost_one_experiment(count):
    simulated = dipping(cluster(count, rails=1), 0.8)
    outcome = simulated.search([("n0000", "n0001"), ("n0002", "n0003")][: count // 2])
    assert found(simulated, outcome) == [("search", "pass", None)]
    assert len(simulated.rounds) < 60
