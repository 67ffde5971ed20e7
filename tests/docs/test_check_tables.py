"""The tables of docs/checks.md come from the code. NCCL_SWEEP_REGENERATE=1 rewrites them."""

import os
import re

from nccl_sweep.components.core.hardware.counters import GPU_LIMITS, PORT_LIMITS
from nccl_sweep.components.core.types.catalog import CHECKS, GROUPS
from nccl_sweep.components.model.config.expect import JUDGEMENTS, machine_table
from nccl_sweep.components.preflight import kernel_log
from nccl_sweep.components.preflight.variables import HARMS
from tests.conftest import ROOT

PAGE = ROOT / "docs/checks.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join("" if cell is None else str(cell) for cell in line) + " |" for line in lines)


def checks():
    header = ["Code", "Source", "Threshold", "Remedy"]
    return "\n\n".join(
        f"### {name}\n\n" + table(header, [[f"`{code}`", *check] for code, check in group.items()])
        for name, group in GROUPS.items()
    )


def machines():
    figures = ("gpus", "gpu_model", "nvlinks", "rdma_ports", "rdma_rate_gbit_per_s")
    rows = [
        [f"`{row.name}`", ", ".join(row.fabrics), *(getattr(row.expected, name) for name in figures)]
        for row in machine_table()
    ]
    return table(["`machine`", "Fabric", "GPUs", "Model", "NVLinks", "RDMA ports", "Gb/s each"], rows)


def xids():
    kinds = {
        "Fails, unless the line says non-fatal": kernel_log.HARDWARE_XIDS,
        "Warns, as does any that is not listed": kernel_log.WARNING_XIDS,
        "An application's fault; noted": kernel_log.APPLICATION_XIDS,
        "Passed over": kernel_log.SILENT_XIDS,
    }
    return table(["Judgement", "Xid"], [[kind, ", ".join(map(str, sorted(codes)))] for kind, codes in kinds.items()])


def counters():
    rows = [[f"`{name}`", limit.warn, limit.fail] for name, limit in (PORT_LIMITS | GPU_LIMITS).items()]
    return table(["Counter", "Growth that warns", "Growth that fails"], rows)


def settings():
    rows = [[f"`{h.name}`", h.when, ", ".join(h.fabrics) or "any", h.status, f"It {h.effect}."] for h in HARMS]
    return table(["Variable", "Value", "Fabric", "Status", "Why"], rows)


def judgements():
    return ", ".join(f"`{code}`" for code in JUDGEMENTS) + "."


def test_the_page_is_current():
    page = current = PAGE.read_text()
    for make in (checks, machines, xids, counters, settings, judgements):
        head, rest = current.split(f"<!-- generated: {make.__name__} -->\n")
        current = f"{head}<!-- generated: {make.__name__} -->\n\n{make()}\n\n{rest[rest.index('<!-- end -->') :]}"
    if os.environ.get("NCCL_SWEEP_REGENERATE"):
        PAGE.write_text(page := current)
    assert page == current, "docs/checks.md is out of date; run this test with NCCL_SWEEP_REGENERATE=1"


def test_every_check_is_named_by_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert CHECKS.keys() - set(re.findall(r'"([a-z-]+)"', tests)) == set()
