"""From what the search found to findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from ..types.findings import Finding
from ..types.formatting import listed
from ..types.registry import new_finding
from .evidence import Result
from .follow_up import Intermittent
from .intermittent import INTERMITTENT, SLOW_ONCE
from .pairing import Layout, Trial
from .search import Fault, Outcome

WHOLE_NODE = 0.75  # with this share of its rails at fault, the cause is the node and not each rail
CODES = tuple(f"{state}-{part}" for state in ("slow", "dead") for part in ("node", "rail", "link", "uplink", "fabric"))
CODES += ("slow-rack", "slow-switch")

_MOST_TESTS_SHOWN = 6


@dataclass(frozen=True, kw_only=True)
class RailView:
    """What a node saw of one of its rails while that was tested."""

    gpu: str | None = None
    nics: list[str] = field(default_factory=list)  # those that carried its traffic
    shown_by: str = ""
    errors: dict[str, dict[str, int]] = field(default_factory=dict)  # by device, the counters that grew


@dataclass(frozen=True, kw_only=True)
class Background:
    slowness: str | None = None  # why the sweep was called slow
    views: Mapping[tuple[str, int], RailView] = field(default_factory=dict)
    failures: Mapping[Trial, str] = field(default_factory=dict)
    findings: Sequence[Finding] = ()  # of the run so far


def blame(layout: Layout, outcome: Outcome, background: Background) -> list[Finding]:
    alike = defaultdict(list)
    for fault in outcome.faults:
        alike[fault.kind, fault.names, bool(fault.gb_per_s)].append(fault)
    findings = []
    for (kind, _, _), faults in alike.items():
        if kind != "node":
            findings.append(_shared(layout, faults, background))
        elif len(faults) >= WHOLE_NODE * layout.rails:
            findings.append(_whole_node(layout, faults, background))
        else:
            findings += [_one_rail(fault, background) for fault in faults]
    if outcome.undecided:
        message = "Neither cleared nor blamed, because of noise or a lack of healthy peers."
        findings.append(new_finding("search", message, nodes=list(outcome.undecided)))
    findings += [_intermittent(layout, part, background) for part in outcome.intermittent if part.recurs]
    brief = [_slow_once(layout, part) for part in outcome.intermittent if part.recurs is False]
    return (findings or [_nobody(layout, outcome, background.slowness)]) + brief


def over_nvlink(finding: Finding, rack: str) -> Finding:
    """For what the search found inside one NVLink domain, where no NIC takes part."""
    fix = "Check the NVLinks (`nvidia-smi nvlink -s`), the tray's seating, the NVSwitch trays and IMEX."
    blames = finding.code in (*CODES, INTERMITTENT)
    return replace(finding, message=f"Over NVLink in {rack}: {finding.message}", fix=fix if blames else finding.fix)


def _intermittent(layout: Layout, part: Intermittent, background: Background) -> Finding:
    """A warning: the part works, and whether to drain it for that is the site's choice."""
    node = part.names[0] if len(part.names) == 1 and not part.are_groups else None
    view = background.views.get((node or "", part.rail), RailView())
    subject = f"Between {' and '.join([*part.names, 'other groups'][:2])}, bandwidth" if not node else "Its bandwidth"
    others = f" Other pairs were slow in {part.others_slow} of {part.other_tests}." if part.other_tests else ""
    involved = [name for group in part.names for name in layout.members(group)] if part.are_groups else part.names
    return new_finding(
        INTERMITTENT,
        f"{subject}{_on_rail(layout, part)} keeps dropping: to {part.share:.0%} of the usual, in "
        f"{len(part.slow)} of {part.tests} tests.{others}",
        node=node,
        device=(view.nics[0] if len(view.nics) == 1 else view.gpu) if layout.rails > 1 else None,
        nodes=[] if node else list(involved),
        evidence=list(_results(part.slow, background)),
    )


def _slow_once(layout: Layout, part: Intermittent) -> Finding:
    message = (
        f"{' with '.join(part.names)} got {part.share:.0%} of the usual bandwidth{_on_rail(layout, part)}, "
        "but further tests showed no fault."
    )
    return new_finding(SLOW_ONCE, message, nodes=list(part.names))


def _on_rail(layout: Layout, part: Intermittent) -> str:
    return f" on rail {part.rail}" if layout.rails > 1 else ""


def _nobody(layout: Layout, outcome: Outcome, slowness: str | None) -> Finding:
    if not outcome.usual_gb_per_s:
        return new_finding("search", "No pair test could run.", fix="")
    level = f"{outcome.usual_gb_per_s:.3g} GB/s on a rail"
    if len(layout.names) == 2:
        code, seen = (
            "slow-link",
            f"{' and '.join(layout.names)} get {level}; with two nodes, neither can be singled out",
        )
    else:
        code = "slow-fabric"
        seen = f"Tested in pairs, none of {len(layout.names)} nodes is {outcome.threshold:.0%} under the usual {level}"
    if not slowness:
        return new_finding("search", f"{seen}.", status="pass")
    fix = "Test each with a third node." if code == "slow-link" else None
    nodes = list(layout.names) if code == "slow-link" else []
    return new_finding(code, f"{slowness} {seen}.", status="warn", fix=fix, nodes=nodes)


def _whole_node(layout: Layout, faults: list[Fault], background: Background) -> Finding:
    (name,), dead = faults[0].names, not faults[0].gb_per_s
    where = f" on {len(faults)} of its {layout.rails} rails" if layout.rails > 1 else ""
    if dead:
        message = f"Its agent answers, but every test{where} failed, with partners that work with others."
    else:
        message = f"With healthy peers it gets {_level(faults)}{where}."
    code = "dead-node" if dead else "slow-node"
    evidence = [*_tests(faults, background), *_seen_on_node(name, faults, background)]
    return new_finding(code, message, node=name, evidence=evidence)


def _one_rail(fault: Fault, background: Background) -> Finding:
    (name,), code = fault.names, "slow-rail" if fault.gb_per_s else "dead-rail"
    view = background.views.get((name, fault.rail), RailView())
    parts = ", ".join(filter(None, [view.gpu, *view.nics]))
    rail = f"Rail {fault.rail}{f' ({parts})' if parts else ''}"
    seen = f"gets {_level([fault])} with healthy peers" if fault.gb_per_s else "failed every test with healthy peers"
    own = [counters for device, counters in view.errors.items() if device in (view.gpu, *view.nics)]
    grown = "".join(f" {counter} grew by {more:,} meanwhile." for one in own for counter, more in one.items())
    return new_finding(
        code,
        f"{rail} {seen}.{grown}",
        node=name,
        device=view.nics[0] if len(view.nics) == 1 else view.gpu or f"rail {fault.rail}",
        evidence=[*_tests([fault], background), *_seen_on_node(name, [fault], background)],
    )


def _shared(layout: Layout, faults: list[Fault], background: Background) -> Finding:
    kind, names, dead = faults[0].kind, faults[0].names, not faults[0].gb_per_s
    alone = kind == "group" and len(layout.members(names[0])) == 1
    # Without peers to compare with, what is slow may be built so.
    sure = kind == "uplink" or (kind == "group" and not alone) or (kind == "link" and len(layout.names) > 2)
    part, subject, remark = {
        "link": ("link", f"Between {' and '.join(names)}", "Neither is blamed alone."),
        "group": ("uplink", f"For every node of {names[0]}", "It is a single node, which may be at fault." * alone),
        "uplink": ("uplink", f"Between {names[0]} and other groups", "Its nodes are healthy among themselves."),
        "between": ("uplink", f"Between the groups {listed(names)}", "Their nodes are healthy inside each group."),
        "fabric": ("fabric", "For every pair of nodes", "No single node explains it."),
    }[kind]
    rails = ", ".join(str(fault.rail) for fault in faults)
    where = f" on rail{'s' * (len(faults) > 1)} {rails}" if layout.rails > 1 else ""
    seen = "every test failed" if dead else f"tests get {_level(faults)}"
    involved = names if kind == "link" else layout.members(names[0]) if kind in ("group", "uplink") else ()
    evidence = list(_tests(faults, background))
    for name in names if kind == "link" else ():
        evidence += [f"{name}: {line}" for line in _seen_on_node(name, faults, background)]
    code = f"{'dead' if dead else 'slow'}-{part}"
    message = f"{subject}, {seen}{where}. {remark}".rstrip()
    return new_finding(
        code, message, status="fail" if dead or sure else "warn", nodes=list(involved), evidence=evidence
    )


def _level(faults: Sequence[Fault]) -> str:
    own, usual = median(fault.gb_per_s for fault in faults), median(fault.usual_gb_per_s for fault in faults)
    return f"{own / usual:.0%} of the usual bandwidth ({own:.3g} against {usual:.3g} GB/s)"


def _tests(faults: Sequence[Fault], background: Background) -> Iterator[str]:
    return _results([result for fault in faults for result in fault.results], background)


def _results(results: Sequence[Result], background: Background) -> Iterator[str]:
    for trial, gb_per_s in results[:_MOST_TESTS_SHOWN]:
        seen = f"{gb_per_s:.3g} GB/s" if gb_per_s else background.failures.get(trial, "failed")
        yield f"{' with '.join(trial.pair)}, rail {trial.rail}: {seen}"
    if more := results[_MOST_TESTS_SHOWN:]:
        yield f"and {len(more)} more tests"


def _seen_on_node(name: str, faults: Sequence[Fault], background: Background) -> Iterator[str]:
    for fault in faults:
        view = background.views.get((name, fault.rail), RailView())
        if view.nics:
            yield f"rail {fault.rail} used {', '.join(view.nics)}, by {view.shown_by}"
        for device, counters in view.errors.items():
            grown = ", ".join(f"{counter} +{more:,}" for counter, more in counters.items())
            yield f"{device}, while rail {fault.rail} was tested: {grown}"
    # Those on other devices too: a rank whose own NIC is down is slow on its neighbour's, which is healthy.
    for finding in background.findings:
        if finding.node == name and finding.status in ("warn", "fail") and finding.code not in CODES:
            yield f"{finding.code}{f' on {finding.device}' if finding.device else ''}: {finding.message}"
