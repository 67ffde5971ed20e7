"""What the engine's tests share: the sweep that was recorded, and the check of a record against raw text."""

import re
from pathlib import Path

HERE = Path(__file__).parent
RECORDED_SWEEP = {
    "engine": "nccl-tests",
    "algorithms": ["default"],
    "min_bytes": "1K",
    "max_bytes": "1M",
    "step_factor": 4,
    "timing": "eager",
}


def printed_cells(text):
    """By size and placement, read with none of the product's code."""
    rows = [line.split() for line in text.splitlines() if re.match(r" *[1-9]\d* +\d+ +\w+ +(sum|none) ", line)]
    return {
        (int(row[0]), in_place): (*map(float, half[:3]), None if half[3] == "N/A" else int(half[3]))
        for row in rows
        for in_place, half in ((False, row[5:9]), (True, row[9:13]))
    }


def recorded_cells(record, collective, algorithm="default", protocol="default"):
    return {
        (m["size_bytes"], m["in_place"]): (m["time_us"], m["algbw_gb_per_s"], m["busbw_gb_per_s"], m["wrong"])
        for m in record["measurements"]
        if (m["collective"], m["algorithm"], m["protocol"], m["status"]) == (collective, algorithm, protocol, "ok")
    }


def real_output(name):
    return (HERE.parent / "data/recorded" / f"{name}.txt").read_text()
