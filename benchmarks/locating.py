"""How often the search is right, on simulated clusters. The search is the product's; the bandwidths are made up.

python -m benchmarks.locating [--trials N] [--seed S]
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nccl_sweep.components.core.locate.blame import WHOLE_NODE
from nccl_sweep.components.core.locate.pairing import FOLLOW_UP, Layout, Pair, Trial
from nccl_sweep.components.core.locate.search import Outcome, advance, search

RAILS = 8
NODE_COUNTS = (8, 9, 16, 33, 64, 128, 255, 512, 1024)


@dataclass
class Cluster:
    """A pair runs at the speed of its slower end, times noise. Speeds are shares of a healthy one."""

    layout: Layout
    rng: random.Random
    noise: float = 0.03
    bursts: float = 0.0  # the share of tests that other traffic slows by 10 to 60%
    ends: dict[tuple[str, int], float] = field(default_factory=dict)
    links: dict[tuple[str, str], float] = field(default_factory=dict)
    uplinks: dict[str, float] = field(default_factory=dict)
    flaky: dict[str | Pair, float] = field(default_factory=dict)  # by node, group or link: its speed one time in three
    luck: int = 0  # decides when those are slow
    rounds: list[list[Trial]] = field(default_factory=list)

    def slow_down(self, name: str, speed: float, rail: int | None = None) -> None:
        self.ends |= {(name, r): speed for r in (range(self.layout.rails) if rail is None else [rail])}

    def measure(self, trial: Trial) -> float:
        speeds = [self.links.get(trial.pair, 1.0), *(self.ends.get((name, trial.rail), 1.0) for name in trial.pair)]
        parts: list[str | Pair] = [trial.pair, *trial.pair]
        for tier in (self.layout.group_of, *self.layout.wider):
            if len(groups := {tier.get(name, "") for name in trial.pair}) == 2:
                speeds += [self.uplinks.get(group, 1.0) for group in groups]
                parts += sorted(groups)
        speeds += [self.flaky[part] for part in parts if part in self.flaky and self._is_off(part, trial.rail)]
        burst = self.rng.uniform(0.4, 0.9) if self.rng.random() < self.bursts else 1.0
        return 48 * min(speeds) * burst * self.rng.lognormvariate(0, self.noise)

    def _is_off(self, part: str | Pair, rail: int) -> bool:
        """The same for all the tests of a round that go through it."""
        return random.Random(f"{self.luck} {len(self.rounds)} {part} {rail}").random() < 1 / 3

    def blaming_rounds(self) -> int:
        return sum(trials[0].purpose != FOLLOW_UP for trials in self.rounds if trials)

    def search(self, noticed: Sequence[Pair] = ()) -> Outcome:
        steps = search(self.layout, noticed)
        step: list[Trial] | Outcome = next(steps)
        while not isinstance(step, Outcome):
            self.rounds.append(step)
            step = advance(steps, {trial: self.measure(trial) for trial in step})
        return step


def names(count: int) -> list[str]:
    return [f"n{index:04}" for index in range(count)]


def tally(node_count: int, trials: int, seed: int, noise: float = 0.03, bursts: float = 0.0) -> Counter[str]:
    """Of `trials` faulty clusters and as many healthy ones. Half of the faults are the hardest case, exactly 20%."""
    rng, counts = random.Random(f"{seed} {node_count}"), Counter[str]()
    layout = Layout(names=names(node_count), rails=RAILS)
    for _ in range(trials):
        healthy, faulty = (Cluster(layout, rng, noise, bursts) for _ in range(2))
        outcome = healthy.search()
        counts["false alarms"] += bool(outcome.faults)
        counts["false intermittent"] += any(part.recurs for part in outcome.intermittent)
        bad = rng.sample(layout.names, rng.randint(1, max(1, node_count // 10)))
        for name in bad:
            speed = rng.choice([0.8, rng.uniform(0.1, 0.8)])
            faulty.slow_down(name, speed, rng.choice([None, rng.randrange(RAILS)]))
        faults = faulty.search().faults
        blamed = {(fault.names[0], fault.rail) for fault in faults if fault.kind == "node"}
        rails, named = (Counter(name for name, _ in ends) for ends in (faulty.ends, blamed & faulty.ends.keys()))
        missed = [name for name in bad if named[name] < WHOLE_NODE * rails[name]]
        counts["faults"] += len(bad)
        counts["found"] += len(bad) - len(missed)
        counts["found in 4 rounds"] += (len(bad) - len(missed)) * (faulty.blaming_rounds() <= 4)
        counts["innocent"] += len(faults) - len(blamed & faulty.ends.keys())
        counts["most rounds"] = max(counts["most rounds"], healthy.blaming_rounds(), faulty.blaming_rounds())
    return counts


def tally_flaky(node_count: int, trials: int, seed: int, noise: float = 0.03, bursts: float = 0.0) -> Counter[str]:
    """Of clusters in which each rail of one node is 20 to 90% slow, one time in three."""
    rng, counts = random.Random(f"{seed} {node_count}"), Counter[str]()
    layout = Layout(names=names(node_count), rails=RAILS)
    for trial in range(trials):
        name = rng.choice(layout.names)
        outcome = Cluster(layout, rng, noise, bursts, flaky={name: rng.uniform(0.1, 0.8)}, luck=trial).search()
        named = [part.names for part in outcome.intermittent if part.recurs] + [fault.names for fault in outcome.faults]
        counts["named"] += (name,) in named
        counts["reported"] += any(name in names for names in named)
        counts["innocent"] += any(name not in names for names in named)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300, help="clusters of each size and kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--noise", type=float, default=0.03)
    parser.add_argument("--bursts", type=float, default=0.0, help="the share of tests slowed by other traffic")
    parser.add_argument("--nodes", type=int, nargs="+", default=NODE_COUNTS)
    parser.add_argument("--flaky", action="store_true", help="the fault is a node that is slow one time in three")
    options = parser.parse_args()
    if options.flaky:
        print("| Nodes | Named alone | Alone or in a pair | Innocent named |\n|---|---|---|---|")
        for count in options.nodes:
            seen = tally_flaky(count, options.trials, options.seed, options.noise, options.bursts)
            shares = (f"{seen[key] / options.trials:.1%}" for key in ("named", "reported"))
            print(f"| {count} | {' | '.join(shares)} | {seen['innocent']} of {options.trials} |", flush=True)
        return
    heads = ["Nodes", "Faults", "Found", "Within 4 rounds", "Most rounds", "Innocent blamed", "False alarms"]
    print(f"| {' | '.join(heads)} | False `intermittent` | ms a search |\n{'|---' * 9}|")
    for count in options.nodes:
        started = time.process_time()
        seen = tally(count, options.trials, options.seed, options.noise, options.bursts)
        search_ms = (time.process_time() - started) / options.trials / 2 * 1000
        found, early = (f"{seen[key] / seen['faults']:.2%}" for key in ("found", "found in 4 rounds"))
        alarms = (f"{seen[key]} of {options.trials}" for key in ("false alarms", "false intermittent"))
        row = [count, seen["faults"], found, early, seen["most rounds"], seen["innocent"], *alarms, f"{search_ms:.0f}"]
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
