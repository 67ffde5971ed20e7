"""Telling a rank that the kernel killed for memory from one that crashed, since only a crash counts against its node.

Under cgroup v2 Kubernetes kills the whole container, and says so. Elsewhere the agent outlives its rank.
"""

import re
from collections.abc import Iterable

from ...core.types.registry import new_finding
from ..agent.host import Host, count_memory_kills
from ..agent.rank_process import Answer
from .members import Node

_KILLED = re.compile(r"was ended by (SIGKILL|a signal \(Killed\))")  # in the agent's words, and in mpirun's


class OutOfMemory(Exception):
    def __init__(self, nodes: list[Node]) -> None:
        super().__init__(f"{nodes[0].name} ran out of memory")
        message = "A rank ran out of host memory, and the kernel killed it. What was measured until then is kept."
        self.findings = [new_finding("rank-out-of-memory", message, node=node.name) for node in nodes]


async def check_memory(answers: Iterable[tuple[Node, Answer]]) -> None:
    """Raises OutOfMemory if that is why ranks were killed. Fresh ones would meet the same limit."""
    killed = dict.fromkeys(node for node, answer in answers if _KILLED.match(answer.error))
    if starved := [node for node in killed if await node.call(_ran_out)]:
        raise OutOfMemory(starved)


async def _ran_out(host: Host) -> bool:
    return count_memory_kills() > host.memory_kills
