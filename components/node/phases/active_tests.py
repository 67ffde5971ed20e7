"""The short active tests of the health check. A slow result is measured again before it is blamed."""

import asyncio
from dataclasses import replace
from typing import Any

from ...core.hardware.facts import Gpu, NodeFacts, PciDevice
from ...core.thresholds.slowdowns import HEALTH_CHECK
from ...core.types.cells import Cell, Measurement
from ...core.types.findings import Finding
from ...core.types.registry import found
from ...preflight.pcie import check_loaded_links
from ...preflight.peers import compare_nccl
from ...preflight.speeds import Speed, judge_speeds, laggards
from ...preflight.subject import subjects
from ..coordinator.members import Node
from ..coordinator.workers import Workers

Result = dict[str, Any]  # of ranks/active.py
Results = dict[Node, dict[int, Result]]  # by local rank

_FIGURES = {"gpu-matmul": "matmul_tflop_per_s", "gpu-copy": "copy_gb_per_s"}
_NO_CUBLAS = "The image has no cuBLAS for the matrix product.", "Use an image with libcublas."
_NO_MEMORY = "It has too little free memory for the active tests.", "Free 2 GiB on the GPU."
_ROUNDS, _ROUNDS_AGAIN = 20, 100
_ALL_REDUCE = Cell(collective="all_reduce", size_bytes=256 << 20)


async def exercise_gpus(workers: Workers) -> list[Finding]:
    """Also adds the figures to each node's facts."""
    if all(workers.job_spec.policy.severities.get(code) == "off" for code in _FIGURES):
        return []
    results: Results = {}
    failures: dict[Node, str] = {}
    # Ranks that share a GPU would time each other, so one speaks for them.
    only = 0 if workers.job_spec.grid.share_gpu else None
    await asyncio.gather(*(_run(workers, node, results, failures, _ROUNDS, only) for node in workers.nodes))
    first = {node: dict(by_rank) for node, by_rank in results.items()}
    slow = {
        (speed.node, speed.device) for code in _FIGURES for speed in laggards(code, _speeds(workers, code, first, {}))
    }
    again: Results = {}

    async def repeat(node: Node) -> None:
        for rank, result in first[node].items():
            if (node.name, _gpu(node, rank, result).label) in slow or result.get("wrong_rows") or _slow_link(result):
                await _run(workers, node, again, {}, _ROUNDS_AGAIN, rank)

    await asyncio.gather(*map(repeat, first))
    for node, by_rank in first.items():
        for rank, result in by_rank.items():
            _note(node, rank, _better(result, again.get(node, {}).get(rank, {})))
    judged = subjects([node.facts for node in first if node.facts], workers.job_spec.policy)
    return [
        *_failures(workers, failures),
        *_wrong_products(first, again),
        *(finding for code in _FIGURES for finding in judge_speeds(code, _speeds(workers, code, first, again))),
        *(replace(finding, node=subject.facts.node) for subject in judged for finding in check_loaded_links(subject)),
        *compare_nccl(judged),
    ]


async def _run(
    workers: Workers, node: Node, into: Results, failures: dict[Node, str], rounds: int, only: int | None
) -> None:
    """A node whose ranks fail gets fresh ones, and a second try."""
    timeout_s = workers.job_spec.grid.cell_timeout_s + 60  # cuBLAS may load from a cold image
    for _ in range(2):
        answered = await workers.on_ranks(
            "active:exercise", nodes=[node], timeout_s=timeout_s, rounds=rounds, only=only
        )
        answers = answered[node.name]
        if all(answer.state == "done" for answer in answers):
            into.setdefault(node, {}).update(
                {rank: answer.value for rank, answer in enumerate(answers) if answer.value}
            )
            return
    failed = [(rank, answer) for rank, answer in enumerate(answers) if answer.state != "done"]
    failures[node] = "; ".join(f"local rank {rank}: {answer.error or answer.state}" for rank, answer in failed[:2])


def _gpu(node: Node, rank: int, result: Result) -> Gpu:
    """CUDA_VISIBLE_DEVICES can number the GPUs otherwise than NVML does."""
    gpus = (node.facts.gpus if node.facts else None) or []
    by_uuid = [gpu for gpu in gpus if gpu.uuid and gpu.uuid == result.get("uuid")]
    return next(iter(by_uuid or [gpu for gpu in gpus if gpu.index == rank]), Gpu(index=rank))


def _slow_link(result: Result) -> bool:
    return bool(0 < (result.get("speed_gt_per_s") or 0) < (result.get("max_speed_gt_per_s") or 0))


def _better(first: Result, second: Result) -> Result:
    names = (*_FIGURES.values(), "speed_gt_per_s")
    return first | {name: max(first.get(name) or 0, second[name]) for name in names if second.get(name)}


def _speeds(workers: Workers, code: str, first: Results, again: Results) -> list[Speed]:
    speeds = []
    for node, by_rank in first.items():
        for rank, result in by_rank.items():
            gpu, second = _gpu(node, rank, result), again.get(node, {}).get(rank, {})
            if value := _better(result, second).get(_FIGURES[code]):
                kind = _kind(workers, node, gpu.name)
                speeds.append(
                    Speed(node=node.name, device=gpu.label, kind=kind, value=value, confirmed=_FIGURES[code] in second)
                )
    return speeds


def _kind(workers: Workers, node: Node, gpu_model: str | None) -> tuple[object, ...]:
    """With shared GPUs, several nodes may be one machine, and none is compared with another."""
    alone = node.name if workers.job_spec.grid.share_gpu else None
    return alone, node.facts and node.facts.machine_type, gpu_model, node.ranks


def _note(node: Node, rank: int, result: Result) -> None:
    facts: NodeFacts | None = node.facts
    if facts is None:
        return
    old = _gpu(node, rank, result)
    new = replace(old, matmul_tflop_per_s=result.get("matmul_tflop_per_s"), copy_gb_per_s=result.get("copy_gb_per_s"))
    gpus = facts.gpus and [new if gpu is old else gpu for gpu in facts.gpus]
    pci = facts.pci and [_loaded(one, result) if one.address == old.pci_address else one for one in facts.pci]
    node.facts = replace(facts, gpus=gpus, pci=pci, nccl=result.get("nccl"))


def _loaded(device: PciDevice, result: Result) -> PciDevice:
    """Speeds that were read at rest give way to the one read under load."""
    now, best = result.get("speed_gt_per_s"), result.get("max_speed_gt_per_s")
    own = [replace(link, speed_gt_per_s=now, max_speed_gt_per_s=best) for link in device.links[:1]]
    return replace(device, links=own + device.links[1:])


def _failures(workers: Workers, failures: dict[Node, str]) -> list[Finding]:
    """What fails on every node is the image's fault, and blames none of them."""
    shared = len(failures) == len(workers.nodes)
    message = "The matrix product and the copy could not be run, twice; expected them to finish."
    fix = "Check that the image's CUDA libraries support these GPUs." if shared else None
    return [
        replace(found("gpu-matmul", "warn" if shared else "fail", message, fix=fix, evidence=[why]), node=node.name)
        for node, why in failures.items()
    ]


def _wrong_products(first: Results, again: Results) -> list[Finding]:
    findings = []
    for node, by_rank in first.items():
        for rank, result in by_rank.items():
            label = _gpu(node, rank, result).label
            if result.get("wrong_rows") or again.get(node, {}).get(rank, {}).get("wrong_rows"):
                fix = "Do not train on this GPU. Run dcgmi diag -r 3, and replace it."
                finding = found(
                    "gpu-matmul", "fail", "Its matrix product was wrong; expected it exact.", label, fix=fix
                )
            elif "wrong_rows" not in result:
                message, fix = _NO_CUBLAS if "copy_gb_per_s" in result else _NO_MEMORY
                finding = found("gpu-matmul", "unknown", message, label, fix=fix)
            else:
                continue
            findings.append(replace(finding, node=node.name))
    return findings


async def reduce_inside_nodes(workers: Workers) -> list[Finding]:
    """With one node, the sweep is this test."""
    nodes = [node for node in workers.nodes if node.ranks > 1]
    if (
        len(nodes) < 2
        or workers.job_spec.grid.share_gpu
        or workers.job_spec.policy.severities.get("node-all-reduce") == "off"
    ):
        return []
    runs = {node: [result] for node, result in await _reduce(workers, nodes)}
    slow = {speed.node for speed in laggards("node-all-reduce", _bandwidths(workers, runs))}
    suspects = [node for node, (m,) in runs.items() if node.name in slow or m.status in ("timeout", "error") or m.wrong]
    for node, result in await _reduce(workers, suspects):
        runs[node].append(result)
    broken = {node: ms[-1] for node, ms in runs.items() if all(m.status in ("timeout", "error") or m.wrong for m in ms)}
    findings = list(judge_speeds("node-all-reduce", _bandwidths(workers, runs)))
    if len(broken) < len(runs):  # else the cause is one that they share, and the sweep's logs will name it
        message = "An all-reduce inside the node failed twice; expected it to finish, as on other nodes."
        for node, m in broken.items():
            finding = found("node-all-reduce", "fail", message, evidence=[m.reason or f"{m.wrong} wrong elements"])
            findings.append(replace(finding, node=node.name))
    return findings


async def _reduce(workers: Workers, nodes: list[Node]) -> list[tuple[Node, Measurement]]:
    measured = await asyncio.gather(
        *(
            workers.measure([_ALL_REDUCE], [node], section="node_measurements", purpose=HEALTH_CHECK, depth="quick")
            for node in nodes
        )
    )
    return [(node, result) for node, results in zip(nodes, measured, strict=True) for result in results]


def _bandwidths(workers: Workers, runs: dict[Node, list[Measurement]]) -> list[Speed]:
    usable = {node: [m.busbw_gb_per_s or 0 for m in results if m.usable] for node, results in runs.items()}
    return [
        Speed(
            node=node.name,
            kind=_kind(workers, node, node.facts.gpu_model if node.facts else None),
            value=max(values),
            confirmed=len(values) > 1,
        )
        for node, values in usable.items()
        if values
    ]
