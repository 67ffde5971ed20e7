"""`tune` on real NCCL, with four ranks that share the GPU, held to separate runs."""

import json
import math
from statistics import fmean, median

import pytest

pytestmark = pytest.mark.gpu

RANKS = {"ranks_per_node": 4, "share_gpu": True, "min_bytes": "1K", "max_bytes": "4M", "step_factor": 4}
FORCED = {"algorithms": ["default", "ring", "tree"], "protocols": ["default", "ll", "simple"]}


def test_a_separate_run_bears_out_the_advice(sweep, cli, tmp_path):
    record = sweep("tune", {"sweep": RANKS | FORCED, "tuning": {"confirm_s": 30}})
    (tmp_path / "run.json").write_text(json.dumps(record))
    print(cli("tune", tmp_path, "--out", tmp_path).stdout)
    advice = json.loads((tmp_path / "tuning.json").read_text())
    assert advice == record["tuning"]
    assert advice["summary"].startswith("Set NCCL_" if advice["variables"] else "Keep the default")

    # Without a recommendation, the setting that came nearest is tried, and must show why it was not made.
    variables = advice["variables"] or _nearest_miss(advice)
    # A variant has fresh ranks with the variables in their environment, beside a control. The other collectives
    # are there to show that the variables break none.
    collectives = {"algorithms": ["default"], "collectives": ["all_reduce", "all_gather", "broadcast"]}
    check = sweep("tune-check", {"sweep": RANKS | collectives, "tuning": {"variants": {"advised": variables}}})
    assert {m["status"] for m in check["variant_measurements"]} == {"ok"}
    default, tuned = (_times_us(check, variant) for variant in (None, "advised"))
    leads = {size: math.log(default[size] / tuned[size]) for size in default}
    print(f"A separate run, with {variables}:")
    for size, lead in leads.items():
        print(f"{size:>10} B  default {default[size]:9.1f} us  set {tuned[size]:9.1f} us  {math.expm1(lead):+.0%}")

    if advice["variables"]:
        confirmed = [gain for gain in advice["gains"] if gain["status"] == "confirmed"]
        promised = [
            lead for size, lead in leads.items() if any(g["min_bytes"] <= size <= g["max_bytes"] for g in confirmed)
        ]
        assert fmean(promised or leads.values()) > 0
        assert fmean(leads.values()) > 0
    else:
        assert min(leads.values()) < 0, "the setting that was not recommended is faster at every size"


def _nearest_miss(advice):
    best = max(advice["gains"], key=lambda gain: gain["gain_percent"], default={"algorithm": "tree", "protocol": "ll"})
    words = {"NCCL_ALGO": best["algorithm"], "NCCL_PROTO": best["protocol"]}
    return {name: f"allreduce:{word}" for name, word in words.items() if word != "default"}


def _times_us(record, variant):
    cells = [m for m in record["variant_measurements"] if (m["variant"], m["collective"]) == (variant, "all_reduce")]
    return {c["size_bytes"]: median(m["time_us"] for m in cells if m["size_bytes"] == c["size_bytes"]) for c in cells}
