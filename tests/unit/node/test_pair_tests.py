"""How a round is run. The job is a stand-in whose nodes have one NIC for every two rails."""

import asyncio
from collections import defaultdict
from types import SimpleNamespace

from nccl_sweep.components.core.locate.pairing import CONTROL, QUIET, RETEST, SURVEY, Trial
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.node.coordinator.pair_tests import PairTests
from nccl_sweep.components.node.phases.locate import find_culprits


class Workers:
    backend = "gloo"

    def __init__(self, ranks, dead=()):
        plan = Plan(run_id="r", started_at="2026-01-01T00:00:00Z", config=load_config("local", []))
        self.job_spec, self.measurements, self.findings = plan.job_spec(min_nodes=1), defaultdict(list), []
        self.nodes = [
            SimpleNamespace(name=n, index=i, ranks=r, gpus=0, labels={}) for i, (n, r) in enumerate(ranks.items())
        ]
        self._dead, self._running, self.together = dead, [], []

    async def measure(self, cells, nodes, rail, purpose, **_):
        names = [node.name for node in nodes]
        self._running.append(own := (names, rail, purpose))
        await asyncio.sleep(0)
        self.together.append(list(self._running))
        sharers = sum(other == names and r // 2 == rail // 2 for other, r, _ in self._running)
        await asyncio.sleep(0)
        self._running.remove(own)
        if any((name, rail) in self._dead for name in names):
            return [Measurement(collective="all_reduce", size_bytes=4, status="timeout")]
        return [Measurement(collective="all_reduce", size_bytes=4, time_us=1, busbw_gb_per_s=1 / sharers)]

    async def on_nodes(self, *_, **__):
        return {}

    def publish(self, update):
        self.findings += update.findings

    def announce(self, phase):
        pass

    def racks(self, nodes=None):
        return {}


def run(workers, *pairs):
    trials = [Trial(tuple(pair), rail, purpose) for pair, purpose in pairs for rail in range(workers.nodes[0].ranks)]
    return asyncio.run(PairTests(workers).run(trials))


def test_a_dead_nic_of_two_rails_does_not_make_the_others_look_slow():
    results = run(Workers(dict.fromkeys("ab", 8), dead={("a", 0), ("a", 1)}), ("ab", SURVEY))
    assert [value for _, value in sorted(results.items())] == [0, 0, 1, 1, 1, 1, 1, 1]


def test_pairs_start_on_different_rails():
    workers = Workers(dict.fromkeys("abcd", 4))
    run(workers, ("ab", SURVEY), ("cd", SURVEY))
    assert len({rail for _, rail, _ in workers.together[0]}) == 2


def test_quiet_tests_and_their_controls_have_the_rail_to_themselves():
    workers = Workers(dict.fromkeys("abcdefgh", 1))
    assert len(run(workers, ("ab", QUIET), ("cd", RETEST), ("ef", QUIET), ("gh", CONTROL))) == 4
    assert [len(tests) for tests in workers.together] == [1] * 4


def test_rails_that_one_node_lacks_are_said_to_be_untested():
    workers = Workers({"a": 2, "b": 1, "c": 2})
    asyncio.run(find_culprits(workers))
    assert (workers.findings[-1].status, workers.findings[-1].nodes) == ("unknown", ["a", "c"])
