"""Node 0's choices, with a stand-in for the ranks. tests/e2e/netns/test_regression.py has real ones."""

import asyncio
import itertools
import json
from types import SimpleNamespace

import pytest

from nccl_sweep.components.analysis.analyze import analyze_and_save
from nccl_sweep.components.core.protocol.job_spec import JobSpec
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.core.sweep.grid import grid_cells
from nccl_sweep.components.core.types.codec import decode, encode
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.node.coordinator.members import Node
from nccl_sweep.components.node.coordinator.workers import Workers
from nccl_sweep.components.node.phases.fixed_tests import run_fixed_tests
from nccl_sweep.components.node.phases.recheck import confirm_slowdowns
from tests.support.runs import cell, found, node_facts, prepared, run


class MadeUpWorkers(Workers):
    """`speed(names, purpose)` gives a group's bus bandwidth."""

    def __init__(self, job_spec, names, speed):
        nodes = [
            Node(index=i, name=name, address="", gpus=8, ranks=8, facts=node_facts(name), channel=None)
            for i, name in enumerate(names)
        ]
        super().__init__(job_spec, nodes, lambda update: None)
        self.engine, self._speed, self._busy = "torch", speed, set()

    async def measure(self, cells, nodes=None, *, section, purpose=None):
        group = [node.name for node in nodes or self.nodes]
        assert self._busy.isdisjoint(group), "a node is in two groups at once"
        self._busy.update(group)
        await asyncio.sleep(0)
        self._busy.difference_update(group)
        shape = {"nodes": len(group), "names": group if nodes else [], "purpose": purpose}
        results = [cell(c.size_bytes, self._speed(group, purpose), algorithm=c.algorithm, **shape) for c in cells]
        self.publish(Update(measurements={section: results}))
        return results


@pytest.fixture
def launch(tmp_path):
    nights = iter(range(100))

    def start(names="abcd", speed=lambda group, purpose: 380, sweep=(), racks="", **settings):
        night = next(nights)
        sweep = {"min_bytes": "512M", "algorithms": ["default"], **dict(sweep)}
        config = Config(cluster="prod", history={"url": str(tmp_path)}, sweep=sweep, **settings)
        plan = prepared(config)
        job_spec = decode(JobSpec, json.loads(json.dumps(plan.job_spec(1), default=encode)))
        workers = MadeUpWorkers(job_spec, names, speed)
        for node, rack in zip(workers.nodes, racks, strict=False):
            node.labels = {"rack": rack}

        async def phases():
            await workers.measure(grid_cells(job_spec.grid, "nccl", 8 * len(names)), section="measurements")
            await run_fixed_tests(workers)
            await confirm_slowdowns(workers)

        asyncio.run(phases())
        record = run(
            night,
            **workers.measurements,
            findings=workers.findings,
            nodes=list(names),
            config=config.model_dump(include={"floors"}),
        )
        return SimpleNamespace(record=analyze_and_save(record, config), search_reason=workers.search_reason)

    return start


def test_of_three_nodes_none_is_in_every_pair(launch):
    assert ["".join(m.nodes) for m in launch("abc").record.pair_measurements] == ["ab", "bc", "ac"]


def test_every_node_is_measured_alone_and_in_a_pair_and_smaller_counts_are_swept(launch):
    record = launch("abcde", sweep={"node_counts": "doubling"}).record
    assert ["".join(m.nodes) for m in record.node_measurements] == list("abcde")
    assert [("".join(m.nodes), m.algorithm) for m in record.pair_measurements] == [
        (p, "ring") for p in ("ab", "cd", "de")
    ]
    assert [(curve.series.node_count, curve.main) for curve in record.assessment.curves] == [
        (5, True),
        (4, False),
        (2, False),
    ]
    assert not record.repeat_measurements


def test_a_pair_stays_inside_its_rack(launch):
    record = launch("abcdef", racks="121213").record
    assert ["".join(m.nodes) for m in record.pair_measurements] == ["ac", "bd", "ce", "ae"]


def test_one_machine_measures_nothing_twice(launch):
    assert {section for section, _ in launch("a", sweep={"node_counts": [1]}).record.all_measurements()} == {
        "measurements"
    }


def test_a_slow_node_is_found_by_its_own_history_when_the_node_count_is_new(launch):
    for _ in range(5):
        launch("abcdef")
    result = launch("bcde", lambda group, purpose: 320 if "c" in group and len(group) > 1 else 380)
    assert [(f.status, f.node) for f in found(result.record, "regression")] == [("fail", "c")]
    assert result.record.assessment.baseline_runs == 0
    assert "c" in result.search_reason


def test_when_every_pair_is_slow_no_node_is_named(launch):
    for _ in range(5):
        launch()
    result = launch(speed=lambda group, purpose: 320 if len(group) > 1 else 380)
    assert [(f.status, f.node) for f in found(result.record, "regression")] == [("fail", None)] * 2
    assert "under its baseline" in result.search_reason


def test_a_passing_disturbance_is_cleared_by_one_more_measurement(launch):
    for _ in range(5):
        launch()
    result = launch(speed=lambda group, purpose: 380 if purpose in ("confirm", "follow-up") else 330)
    assert (result.record.verdict, result.search_reason) == ("pass", None)
    assert len([m for m in result.record.repeat_measurements if not m.nodes and m.purpose == "confirm"]) == 3


@pytest.mark.parametrize("floor", [{"min_busbw_gb_per_s": 390}, {"min_busbw_gb_per_s": 390, "node_count": 2}])
def test_a_missed_floor_is_confirmed_and_calls_for_a_search(launch, floor):
    result = launch(floors=[floor], sweep={"node_counts": [2]})
    assert (result.record.verdict, len(result.record.repeat_measurements)) == ("fail", 2)
    assert "floor" in result.search_reason


def test_a_sweep_far_under_its_ceiling_calls_for_a_search(launch):
    assert (
        launch(fabric="infiniband", speed=lambda group, purpose: 200).search_reason
        == "all_reduce gets 50% of the wire rate."
    )


def test_a_fabric_under_half_its_rate_is_measured_again_and_searched(launch):
    result = launch(speed=lambda group, purpose: 20)
    assert "5% of the wire rate" in result.search_reason
    assert [m.size_bytes for m in result.record.repeat_measurements] == [8 << 30]


@pytest.mark.parametrize("settings", [{}, {"floors": [{"min_busbw_gb_per_s": 350}]}], ids=["baseline", "floor"])
def test_a_sweep_that_is_slow_one_time_in_three_is_intermittent(launch, settings):
    for _ in range(0 if settings else 5):
        launch()
    calls = itertools.count()

    def speed(group, purpose):
        cells = 1 if settings else 3
        slow = purpose is None or (purpose == "follow-up" and next(calls) // cells % 3 == 1)
        return 330 if slow else 380

    record = launch(speed=speed, **settings).record
    assert (record.verdict, found(record, "regression")) == ("warn", [])
    assert "slow in 2 of 5 more measurements" in found(record, "intermittent")[0].message
