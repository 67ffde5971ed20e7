"""Each rule of the pair tests' evidence, just inside and just outside its limit."""

import math

import pytest

from nccl_sweep.components.core.locate.blame import Background, blame
from nccl_sweep.components.core.locate.evidence import PairEvidence, Result
from nccl_sweep.components.core.locate.pairing import QUIET, RETEST, SURVEY, Layout, Trial
from nccl_sweep.components.core.locate.search import Fault, Outcome
from nccl_sweep.components.core.types.registry import new_finding

NAMES = list("abcdef")


def rounds(purpose=SURVEY, rail=0, **gb_per_s):
    return [{Trial(tuple(pair), rail, purpose): value} for pair, value in gb_per_s.items()]


def evidence(given, rails=1):
    return PairEvidence(Layout(names=NAMES, rails=rails), given)


HEALTHY = rounds(bc=100, cd=100, de=100, ef=100, bd=100, ce=100)


@pytest.mark.parametrize(("best", "link", "suspect"), [(95, 80, True), (92, 80, False), (95, 88, False)])
def test_a_link_is_suspected_only_if_both_ends_are_clearly_faster_with_others(best, link, suspect):
    assert evidence(HEALTHY + rounds(ac=best, ab=link)).suspect_links() == [(("a", "b"), 0)] * suspect


@pytest.mark.parametrize(("own", "usual"), [(90, 90), (97, 100), (120, 100), (130, 130)])
def test_a_rail_near_the_others_takes_their_level(own, usual):
    given = [one for rail, level in enumerate([100, 100, 100, own]) for one in rounds(rail=rail, ab=level)]
    assert evidence(given, rails=4).usual_gb_per_s == [100, 100, 100, usual]


@pytest.mark.parametrize(("gap", "threshold"), [(0.01, 0.1), (0.1, 0.37), (1, 0.5)])
def test_the_threshold_follows_the_noise_between_repeats_up_to_a_half(gap, threshold):
    repeats = rounds(ab=100) + rounds(ab=100 * math.exp(-gap * math.sqrt(2)))
    assert evidence(HEALTHY + repeats * 3).threshold == pytest.approx(threshold, abs=0.005)


@pytest.mark.parametrize(
    ("healthy", "retests", "quiet", "faulty"),
    [(HEALTHY, 1, 1, True), (HEALTHY, 0, 1, False), (HEALTHY, 9, 0, False), (HEALTHY[:1], 9, 1, False)],
    ids=["enough", "too few", "never alone on its rail", "the peers were fast only once"],
)
def test_what_it_takes_to_blame_a_slow_end(healthy, retests, quiet, faulty):
    slow = rounds(ab=50, ac=50) + rounds(RETEST, ab=50) * retests + rounds(QUIET, ac=50) * quiet
    assert evidence(healthy + slow).end_is_faulty(("a", 0)) == faulty


def test_one_slow_result_between_healthy_ends_is_noise_and_a_link_that_stays_slow_is_not():
    needed = [evidence(HEALTHY + rounds(bf=50) * times).failures_needed for times in (0, 1, 2)]
    assert needed == [4, 5, 4]


def blamed(kind, names, layout, findings=()):
    results = [Result(Trial(("a", "b"), 0, QUIET), 50)]
    fault = Fault(kind=kind, names=tuple(names), rail=0, results=results, usual_gb_per_s=100)
    (finding,) = blame(layout, Outcome(faults=[fault], usual_gb_per_s=100), Background(findings=findings))
    return finding


@pytest.mark.parametrize(("group", "status", "nodes"), [("x", "fail", ["a", "b"]), ("y", "warn", ["c"])])
def test_a_slow_group_of_one_node_only_warns(group, status, nodes):
    finding = blamed("group", group, Layout(names=list("abc"), rails=1, group_of={"a": "x", "b": "x", "c": "y"}))
    assert (finding.status, finding.nodes) == (status, nodes)


def test_a_slow_link_names_its_ends_with_what_was_seen_on_them_alone():
    seen = [new_finding("gpu-xid", f"on {node}", node=node, status="fail") for node in "ac"]
    finding = blamed("link", "ab", Layout(names=NAMES, rails=1), seen)
    assert (finding.nodes, finding.evidence[1:]) == (["a", "b"], ["a: gpu-xid: on a"])
