"""The cost of judging 100 and 1,000 nodes, and the size of their facts and findings.

    python -m benchmarks.preflight_scale

The nodes are copies of a synthetic tree (tests/support/trees.py) with 8 GPUs and 8 ports, each copy with identifiers
and counters of its own. They measure no hardware.
"""

import json
import random
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nccl_sweep.components.core.hardware.facts import Gpu, NodeFacts
from nccl_sweep.components.core.protocol.frames import to_frames
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.core.types.codec import encode
from tests.support.trees import GPU, healthy, judge


def template(folder: Path) -> NodeFacts:
    tree = healthy(folder)
    for switch in range(5, 9):
        tree.pci(switch, 0, GPU)
        tree.adapter(f"mlx5_{switch}", switch)
    return tree.facts()


def copy(facts: NodeFacts, number: int) -> NodeFacts:
    bits = random.Random(number).getrandbits
    gpus = [
        Gpu(index=index, name="H100", serial=str(bits(40)), uuid=f"GPU-{bits(128):x}", pci_address=device.address)
        for index, device in enumerate(facts.pci_devices("gpu"))
    ]
    ports = [
        replace(port, guid=f"{bits(64):x}", counters={"sent_bytes": bits(48), "received_bytes": bits(48)})
        for port in facts.ports or []
    ]
    return replace(facts, node=f"node-{number}", gpus=gpus, ports=ports)


def main() -> None:
    with TemporaryDirectory() as folder:
        facts = template(Path(folder))
    for count in (100, 1000):
        nodes = [copy(facts, number) for number in range(count)]
        started = time.process_time()
        update = Update(facts=nodes, findings=judge(nodes, "infiniband"))
        cpu_s = time.process_time() - started
        facts_mb = len(json.dumps(nodes, default=encode, separators=(",", ":"))) / 1e6
        log_mb = sum(map(len, to_frames(0, [update]))) / 1e6
        print(f"{count} nodes: judged in {cpu_s:.2f} CPU s; facts {facts_mb:.1f} MB as JSON; {log_mb:.2f} MB of log")


if __name__ == "__main__":
    main()
