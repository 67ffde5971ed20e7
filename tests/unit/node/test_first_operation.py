"""How node 0 warms a cell up, and what it makes of the times. A stand-in plays the ranks."""

import asyncio

import pytest

from nccl_sweep.components.core.types.cells import Cell
from nccl_sweep.components.node.coordinator.measuring import Method, RankBenchmark
from nccl_sweep.components.node.coordinator.process_group import Member

MIB = 1 << 20


class SlowRanks:
    size = 2

    def __init__(self, rounds_us=()):
        self.rounds_us = list(rounds_us)
        node = type("Node", (), {"name": "a"})()
        self.members, self.tried = [Member(node, 0), Member(node, 1)], []

    async def start(self, *_):
        return [1 << 30]

    async def join(self, *_):
        pass

    leave = join

    async def call(self, function, timeout_s, **given):
        if function == "cell:try_once":
            self.tried.append(given["cell"].size_bytes // MIB)
            return [5000.0] * 2
        time_us = self.rounds_us.pop(0) if self.rounds_us else 5000.0
        return [{"wrong": 0, "times_us": [time_us] * 3, "choices": [], "connected": time_us > 5000}] * 2


def measured(group, cells, timing="eager", engine="nccl"):
    method = Method(
        backend="nccl",
        engine=engine,
        timing=timing,
        depth="quick",
        timeout_s=1,
        nccl_version=None,
        variant=None,
        variables={},
    )

    async def measure():
        return [
            (outcome.measurement.status, outcome.measurement.time_us)
            async for outcome in RankBenchmark(group, method).run(cells)
        ]

    return asyncio.run(measure())


def tried_mib(timing, *cells, engine="torch", group=None):
    group = group or SlowRanks()
    asked = [Cell(collective="all_reduce", algorithm=algorithm, size_bytes=mib * MIB) for algorithm, mib in cells]
    assert measured(group, asked, timing, engine) == [("ok", 5000)] * len(cells)
    return group.tried


@pytest.mark.parametrize("timing", ["graph", "eager"])
@pytest.mark.parametrize(("algorithm", "tried"), [("default", [1, 8]), ("nvls", [1, 8]), ("ring", [1]), ("tree", [1])])
def test_connecting_is_never_left_to_a_sample(timing, algorithm, tried):
    assert tried_mib(timing, (algorithm, 1), (algorithm, 8)) == tried


def test_a_fresh_communicator_connects_again():
    assert tried_mib("graph", ("ring", 1), ("tree", 2), ("ring", 8)) == [1, 2, 8]


def test_a_direct_round_in_which_nccl_connects_is_run_again():
    group = SlowRanks([5000.0, 90_000.0])
    assert tried_mib("eager", ("default", 1), ("default", 8), engine="nccl", group=group) == [1]
    assert not group.rounds_us


@pytest.mark.parametrize(
    ("collective", "warm_up_bytes", "time_us"),
    [("broadcast", None, 50_000), ("reduce", None, 50_000), ("all_reduce", MIB, 45_000), ("sendrecv", MIB, 45_000)],
)
def test_a_sender_that_runs_ahead_does_not_shorten_a_long_operation(collective, warm_up_bytes, time_us):
    class Ahead(SlowRanks):
        async def call(self, function, timeout_s, **given):
            self.warm_up_bytes = given.get("warm_up_bytes")
            replies = [{"wrong": 0, "times_us": [t] * 2, "choices": [], "connected": False} for t in (40_000, 50_000)]
            return [50_000] * 2 if function == "cell:try_once" else replies

    results = measured(group := Ahead(), [Cell(collective=collective, size_bytes=mib * MIB) for mib in (1, 8)])
    assert (results[-1], group.warm_up_bytes) == (("ok", time_us), warm_up_bytes)
