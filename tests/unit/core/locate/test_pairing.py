from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.locating import names
from nccl_sweep.components.core.locate.pairing import Layout, pairing, survey, turns
from tests.support.simulated_clusters import cluster, found

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(st.integers(2, 70))
def test_each_meets_every_other_once_and_nobody_twice_in_a_round(count):
    rounds = [pairing(names(count), turn) for turn in range(turns(count))]

    assert len(rounds) == (count if count % 2 else count - 1)
    assert all(len({name for pair in pairs for name in pair}) == count // 2 * 2 == 2 * len(pairs) for pairs in rounds)
    assert sorted(pair for pairs in rounds for pair in pairs) == list(combinations(names(count), 2))


def test_the_first_round_pairs_neighbours():
    assert pairing("abcde", 0) == [("a", "b"), ("c", "d")]


@seeded
@given(st.lists(st.sampled_from("abcd"), min_size=2, max_size=30), st.integers(0, 40))
def test_a_survey_stays_inside_the_groups(places, turn):
    layout = Layout(names=names(len(places)), rails=2, group_of=dict(zip(names(len(places)), places, strict=True)))
    trials = survey(layout, turn)

    assert all(layout.group_of[trial.pair[0]] == layout.group_of[trial.pair[1]] for trial in trials)
    assert len(trials) == 2 * sum(places.count(place) // 2 for place in set(places))


@seeded
@given(st.integers(2, 20), st.integers(1, 3), st.sampled_from([None, 1, 3, 5]), st.data())
def test_whatever_is_broken_rounds_are_disjoint_and_no_healthy_node_is_blamed(count, rails, group_size, data):
    simulated = cluster(count, rails, group_size, noise=0)
    ends = st.tuples(st.sampled_from(names(count)), st.integers(0, rails - 1))
    simulated.ends = data.draw(st.dictionaries(ends, st.sampled_from([0.0, 0.3, 0.75])))
    outcome = simulated.search()

    for trials in simulated.rounds:
        pairs = {trial.pair for trial in trials}
        assert len({name for pair in pairs for name in pair}) == 2 * len(pairs)
    assert {(f.names[0], f.rail) for f in outcome.faults if f.kind == "node"} <= simulated.ends.keys()
    assert simulated.ends or found(simulated, outcome) == [("search", "pass", None)]
