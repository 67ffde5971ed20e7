"""The job, as node 0's phases use it."""

import asyncio
import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from ...core.hardware.topology import NVLINK_LABEL, domains, place_name
from ...core.protocol.job_spec import JobSpec
from ...core.protocol.updates import Progress, Update
from ...core.sweep.grid import Grid
from ...core.types.cells import Backend, Cell, Engine, Measurement, Section, Splits
from ...core.types.findings import Evidence, Finding
from ...core.types.software import Software
from ..agent.rank_process import Answer
from .cell_findings import cell_findings
from .measuring import Benchmark, Method, RankBenchmark
from .members import Node, NodeLost
from .memory import check_memory
from .process_group import GroupFailure, Member, ProcessGroup

T = TypeVar("T")


class Workers:
    def __init__(self, job_spec: JobSpec, nodes: list[Node], send: Callable[[Update], None]) -> None:
        self.job_spec = job_spec
        self.everyone = nodes  # all that joined, the excluded and the lost too
        self.nodes = list(nodes)  # those that are swept
        self.backend: Backend = "nccl"
        self.engine: Engine = "nccl-tests"  # until the ranks have said which they use
        self.benchmark: Callable[[ProcessGroup, Method], Benchmark] = RankBenchmark
        self.software = Software()  # as the first rank describes itself
        self.enforced: dict[str, str] = {}  # the values that the site's configuration checker insists on
        self.search_reason: str | None = None  # why the sweep calls for a search: it was slow, or it hung
        self.complete = True  # a phase clears it when planned work was not reached
        self.measurements: dict[Section, list[Measurement]] = defaultdict(list)  # all that were published
        self.findings: list[Finding] = []
        self._send = send

    def publish(self, update: Update) -> None:
        for section, measurements in update.measurements.items():
            self.measurements[section] += measurements
        if update.withdrawn:
            self.findings = [finding for finding in self.findings if finding not in update.withdrawn]
        self.findings += update.findings
        self._send(update)

    def announce(self, phase: str, done: int = 0, total: int | None = None, left_s: float | None = None) -> None:
        self.publish(Update(progress=Progress(phase=phase, done=done, total=total, left_s=left_s)))

    def exclude(self, node: Node) -> None:
        """Sweep without it. Publish the finding that says why."""
        self.nodes = [other for other in self.nodes if other is not node]

    def racks(self, nodes: Sequence[Node] | None = None) -> dict[str, list[Node]]:
        """By name, the NVLink domains that hold several of the nodes."""
        named = {node.name: node for node in (self.nodes if nodes is None else nodes)}
        found = domains({name: node.labels for name, node in named.items()})
        return {
            place_name(NVLINK_LABEL, domain): [named[name] for name in names]
            for domain, names in found.items()
            if len(names) > 1
        }

    @property
    def grid(self) -> Grid:
        """With the engine that the ranks use."""
        return dataclasses.replace(self.job_spec.grid, engine=self.engine)

    def group(
        self, nodes: Sequence[Node] | None = None, rail: int | None = None, engine: Engine | None = None
    ) -> ProcessGroup:
        """Every rank of these nodes, or only the local rank `rail` of each."""
        nodes = self.nodes if nodes is None else nodes
        members = [Member(node, rank) for node in nodes for rank in (range(node.ranks) if rail is None else [rail])]
        return self.side_by_side([members], engine)

    def side_by_side(self, parts: Sequence[Sequence[Member]], engine: Engine | None = None) -> ProcessGroup:
        return ProcessGroup(parts, self.backend, engine or self.engine, self.job_spec.grid.share_gpu)

    async def measure(
        self,
        cells: Sequence[Cell],
        nodes: Sequence[Node] | None = None,
        *,
        section: Section | None,
        rail: int | None = None,
        purpose: str | None = None,
        variant: str | None = None,
        variables: dict[str, str] | None = None,
        depth: str | None = None,
        timeout_s: float | None = None,
        on_result: Callable[[Measurement], None] | None = None,
        group: ProcessGroup | None = None,
        splits: Mapping[Cell, Splits] | None = None,
    ) -> list[Measurement]:
        """Measure and check the cells on `group`, or else `group(nodes, rail)`. Publish each to `section`, if any.

        Calls on disjoint ranks may run at once. Sizes must be rounded for the group (`round_size`). A change of
        algorithm or protocol from one cell to the next makes a fresh communicator, and a `variant` fresh ranks with its
        `variables`. A hang or a crash costs that cell; after three in a row the rest are not measured, and the list is
        short. Raises NodeLost and OutOfMemory.
        """
        grid = self.job_spec.grid
        method = Method(
            backend=self.backend,
            engine=self.engine,
            timing=grid.timing if self.backend == "nccl" else "host",
            depth=depth or grid.depth,
            timeout_s=timeout_s or grid.cell_timeout_s,
            nccl_version=self.software.nccl,
            variant=variant,
            variables=variables or {},
            enforced=self.enforced,
            main_sweep=section == "measurements",
            splits=splits or {},
        )
        names = [] if nodes is None else [node.name for node in nodes]
        results = []
        group = group or self.group(nodes, rail)
        where: dict[str, Any] = {"ranks": group.size, "node_count": group.node_count, "nodes": names}
        async for outcome in self.benchmark(group, method).run(list(cells)):
            if outcome.failure:
                await check_memory(outcome.failure.by_node)
            result = dataclasses.replace(outcome.measurement, **where, rail=rail, variant=variant, purpose=purpose)
            findings = cell_findings(outcome, result, method.main_sweep)
            said = [Evidence(name="NCCL RAS", text=outcome.ras)] if outcome.ras else []
            if section or findings:
                self.publish(
                    Update(measurements={section: [result]} if section else {}, findings=findings, evidence=said)
                )
            results.append(result)
            if on_result:
                on_result(result)
        return results

    @overload
    async def on_nodes(
        self,
        function: Callable[..., Awaitable[T]],
        *arguments: Any,
        nodes: Sequence[Node] | None = ...,
        timeout_s: float = ...,
    ) -> dict[str, T]: ...
    @overload
    async def on_nodes(
        self, function: Callable[..., T], *arguments: Any, nodes: Sequence[Node] | None = ..., timeout_s: float = ...
    ) -> dict[str, T]: ...
    async def on_nodes(
        self, function: Callable[..., Any], *arguments: Any, nodes: Sequence[Node] | None = None, timeout_s: float = 120
    ) -> dict[str, Any]:
        """Run `function(host, *arguments)` in the agents: a module-level function under node/, plain or async.

        Gives the results by node name. A node that is lost, or does not answer in time, is missing from them.
        """
        results = {}

        async def ask(node: Node) -> None:
            with contextlib.suppress(NodeLost, asyncio.TimeoutError):
                results[node.name] = await asyncio.wait_for(node.call(function, *arguments), timeout_s)

        asked = self.nodes if nodes is None else nodes
        await asyncio.gather(*map(ask, asked))
        return {node.name: results[node.name] for node in asked if node.name in results}

    async def on_ranks(
        self, function: str, *, nodes: Sequence[Node] | None = None, timeout_s: float = 120, **arguments: Any
    ) -> dict[str, list[Answer]]:
        """Run `module:function` of node/ranks, as `function(rank, **arguments)`, on each rank by itself.

        Gives each node's answers, by local rank. The ranks of a node where one failed are replaced.
        """

        async def ask(node: Node) -> list[Answer]:
            group = self.group([node])
            try:
                await group.start()
                return [
                    Answer(state="done", value=value) for value in await group.call(function, timeout_s, **arguments)
                ]
            except GroupFailure as failure:
                await group.kill()
                await check_memory(failure.by_node)
                return failure.answers

        asked = self.nodes if nodes is None else nodes
        return dict(zip((node.name for node in asked), await asyncio.gather(*map(ask, asked)), strict=True))
