import pytest

from nccl_sweep.components.core.locate.pairing import CONTROL, Layout
from nccl_sweep.components.core.locate.qualifying import against_peers


def outcome(controls, candidate):
    """Each list gives results in order, and its last one for all later tests. None is a test that did not run."""
    search, tested = against_peers(Layout(names=list("apq"), rails=1), ("p", "q"), ()), {True: 0, False: 0}
    try:
        trials = next(search)
        while True:
            results = {}
            for trial in trials:
                is_control = trial.purpose == CONTROL
                given = controls if is_control else candidate
                if (value := given[min(tested[is_control], len(given) - 1)]) is not None:
                    results[trial] = value
                tested[is_control] += 1
            trials = search.send(results)
    except StopIteration as end:
        return "fault" if end.value.faults else "undecided" if end.value.undecided else "healthy", tested[True]


@pytest.mark.parametrize(
    ("controls", "candidate", "result", "control_tests"),
    [
        ([100], [100], "healthy", 2),
        ([100], [80], "fault", 3),
        ([100], [80, 100], "healthy", 3),
        ([100], [80, 80, 100], "undecided", 3),
        ([100], [0, 100], "undecided", 3),
        ([100], [0], "fault", 2),
        ([100], [None], "undecided", 2),
        ([100], [0, None], "undecided", 2),
        ([100, 0], [0], "undecided", 2),
        ([95, 100], [100], "healthy", 2),
        ([70, 100], [80], "fault", 6),
    ],
)
def test_a_candidate_is_judged_only_on_whole_evidence(controls, candidate, result, control_tests):
    assert outcome(controls, candidate) == (result, control_tests)
