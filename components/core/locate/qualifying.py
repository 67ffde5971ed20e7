"""Testing candidates against two healthy peers, on every rail. It measures nothing itself, as in search.py."""

from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from itertools import zip_longest
from statistics import median

from .evidence import Result
from .pairing import CONTROL, QUIET, SURVEY, Layout, Pair, Round, Trial, pair_of
from .search import Fault, Outcome

PEERS = 2
_RETESTS = 3  # with each peer: they blame a rail if all are slow, and excuse one slow result if none is

Results = dict[tuple[str, int], list[Result]]  # by node and rail; under "" those of the peers with each other


def against_peers(
    layout: Layout, peers: Pair, failed_before: Collection[str]
) -> Generator[list[Trial], Round, Outcome]:
    """The peers are never blamed. A candidate that is neither in `faults` nor in `undecided` is healthy."""
    candidates, rails = [name for name in layout.names if name not in peers], range(layout.rails)
    results: Results = defaultdict(list)

    def test(trials: list[Trial]) -> Generator[list[Trial], Round, None]:
        for trial, gb_per_s in (yield trials).items():
            results[next((name for name in trial.pair if name not in peers), ""), trial.rail].append(
                Result(trial, gb_per_s)
            )

    def control(rails: Sequence[int]) -> Generator[list[Trial], Round, None]:
        return test([Trial(peers, rail, CONTROL) for rail in rails])

    def levels(rail: int) -> list[float]:
        return [result.gb_per_s for result in results["", rail]]

    def slow(name: str, rail: int) -> list[Result]:
        usual = median(levels(rail) or [0.0])
        return [result for result in results[name, rail] if result.gb_per_s <= usual * (1 - layout.min_slowdown)]

    yield from control(rails)
    for names in zip_longest(candidates, [None, *candidates]):  # each with the first peer, and then with the second
        pairs = [pair_of(name, peer) for name, peer in zip(names, peers, strict=True) if name]
        yield from test([Trial(pair, rail, SURVEY) for pair in pairs for rail in rails])
    yield from control(rails)
    working = [rail for rail in rails if levels(rail) and all(levels(rail))]
    unsteady = [rail for rail in working if min(levels(rail)) < max(levels(rail)) * (1 - layout.min_slowdown)]
    for _ in range(_RETESTS if unsteady else 0):  # or one dip would lower the bar
        yield from control(unsteady)
    for name in candidates:
        # A hang is not noise, and each costs a time limit. A node that failed before must not get by on luck.
        alive = [rail for rail in working if any(result.gb_per_s for result in results[name, rail])]
        again = [rail for rail in alive if slow(name, rail) or name in failed_before]
        for peer in peers * _RETESTS if again else ():
            yield from test([Trial(pair_of(name, peer), rail, QUIET) for rail in again])
        if again:
            yield from control(again)

    usual = {rail: median(levels(rail)) for rail in working}
    outcome = Outcome(usual_gb_per_s=median(usual.values() or [0.0]), threshold=layout.min_slowdown)
    for name in candidates:
        for rail in rails:
            own, bad = results[name, rail], slow(name, rail)
            tested = rail in usual and len(own) >= PEERS and all(levels(rail))
            if tested and bad == own:
                outcome.faults.append(
                    Fault(kind="node", names=(name,), rail=rail, results=own, usual_gb_per_s=usual[rail])
                )
            elif not tested or len(bad) > 1 or not all(result.gb_per_s for result in bad):
                outcome.undecided.append(name)
    blamed = {fault.names[0] for fault in outcome.faults}
    outcome.undecided = [name for name in dict.fromkeys(outcome.undecided) if name not in blamed]
    return outcome
