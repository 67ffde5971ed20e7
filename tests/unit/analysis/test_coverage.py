"""A run vouches only for what it measured."""

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.model.record import Site
from nccl_sweep.components.notify.blame import cleared_nodes
from nccl_sweep.components.report.headline import lead_sentence
from tests.support.report_records import cell, record


def cluster_run(swept, selected, *, first=0, cells=None, **fields):
    names = [f"n{index}" for index in range(first, first + selected)]
    known = {"site": Site(launcher="job"), "planned_cells": 1, "complete": True}
    return record(cells or [cell()], nodes=names[:swept], selected_nodes=names, **known | fields)


def outcome(run):
    analyze(analyze(run))
    return run.verdict, [finding.code for group in run.groups() for finding in group.findings]


@pytest.mark.parametrize(
    ("swept", "selected", "nodes", "expected"),
    [
        (1, 100, {}, ("incomplete", ["low-coverage"])),
        (49, 100, {}, ("incomplete", ["low-coverage"])),
        (1, 2, {}, ("incomplete", ["low-coverage"])),
        (2, 100, {"max": 16}, ("incomplete", ["low-coverage"])),
        (1, 1, {}, ("warn", ["sample-only"])),
        (1, 100, {"min": 1, "max": 1}, ("warn", ["sample-only"])),
        (4, 100, {"min": 4, "max": 16}, ("warn", ["sample-only"])),
        (50, 100, {}, ("pass", [])),
        (2, 2, {}, ("pass", [])),
    ],
)
def test_no_pair_or_most_nodes_unseen_is_no_pass(swept, selected, nodes, expected):
    run = cluster_run(swept, selected, config={"nodes": nodes})
    assert outcome(run) == expected
    assert f"{swept} of {selected} selected" in lead_sentence(run)
    assert "did not finish" not in lead_sentence(run)


def test_nodes_that_were_each_swept_alone_make_no_pair():
    others = [cluster_run(1, 1, first=index) for index in (1, 2)]
    assert outcome(cluster_run(1, 1, other_groups=others)) == ("warn", ["sample-only"])
    assert outcome(cluster_run(2, 2, first=5, other_groups=others[:1])) == ("pass", [])


def test_nodes_that_failed_a_check_were_seen():
    faults = [Finding(code="ecc", status="fail", node=f"n{index}", message="Errors.") for index in range(2, 5)]
    assert outcome(cluster_run(2, 5, findings=faults)) == ("fail", ["ecc"] * 3)


@pytest.mark.parametrize("launcher", ["local", "job"])
def test_a_sweep_in_which_no_cell_could_be_measured_is_no_pass(launcher):
    run = cluster_run(2, 2, cells=[cell(status="unsupported")], site=Site(launcher=launcher))
    assert outcome(run) == ("incomplete", ["low-coverage"])


def test_cpus_on_one_machine_pass_as_a_test_of_the_software():
    run = cluster_run(1, 1, backend="gloo", site=Site(launcher="local"))
    assert outcome(run) == ("pass", [])
    assert "tested the software and no cluster" in lead_sentence(run)
    assert "tested no GPU" in lead_sentence(cluster_run(2, 2, backend="gloo"))


def test_only_a_sweep_of_gpus_across_nodes_clears_blame():
    assert cleared_nodes(cluster_run(2, 3), swept=True) == {"n0", "n1"}
    for run in (cluster_run(2, 2, backend="gloo"), cluster_run(1, 1), cluster_run(2, 2, site=Site(shared_gpu=True))):
        assert cleared_nodes(run, swept=True) == set()


@pytest.mark.parametrize(
    ("about", "cleared"),
    [({"node": "n0"}, {"n1", "n2"}), ({"nodes": ["n0", "n1"]}, {"n2"}), ({}, set())],
)
def test_what_may_be_slow_at_times_is_not_cleared(about, cleared):
    finding = Finding(code="intermittent", status="warn", message="It keeps dropping.", **about)
    assert cleared_nodes(cluster_run(3, 3, findings=[finding]), swept=True) == cleared


@pytest.mark.parametrize(
    ("code", "about", "cleared"),
    [
        ("regression", {"node": "n0"}, {"n1", "n2"}),
        ("slow-link", {"nodes": ["n0", "n1"]}, {"n2"}),
        ("slow-fabric", {}, {"n0", "n1", "n2"}),
        ("node-differs", {"node": "n0"}, {"n0", "n1", "n2"}),
    ],
)
def test_a_node_that_is_still_warned_of_as_slow_is_not_cleared(code, about, cleared):
    finding = Finding(code=code, status="warn", message="Seen.", **about)
    assert cleared_nodes(cluster_run(3, 3, findings=[finding]), swept=True) == cleared


def test_the_verdict_line_names_sockets_that_could_not_be_judged():
    finding = Finding(code="socket-fallback", status="unknown", message="NCCL uses TCP sockets.")
    assert finding.message in lead_sentence(cluster_run(2, 2, findings=[finding]))
