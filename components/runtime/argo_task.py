"""What an Argo step's container runs: `python3 -m nccl_sweep.components.runtime.argo_task TASK NAME=VALUE...`."""

import sys
from collections.abc import Callable
from pathlib import Path

from nccl_sweep.components.runtime import tasks
from nccl_sweep.components.runtime.parameters import FIELDS

INPUTS, OUTPUTS = Path("/task/in"), Path("/task/out")
PLAN, RECORD = "plan.json", "run.json"
IDLE = "idle"  # written by `plan` if there is nothing to do
# By artifact's name, its file. Argo's viewer goes by the file's extension.
REPORT_FILES = {
    "report": "report.html",
    "summary": "summary.md",
    "headline": "headline.json",
    "record": RECORD,
    "measurements": "measurements.csv",
    "metrics": "metrics.prom",
    "evidence": "evidence.txt",
    "acceptance": "acceptance.csv",
    "tickets": "tickets.md",
    "tickets_json": "tickets.json",
}
COMPARISON_FILES = {"report": "comparison.html", "summary": "comparison.md", "comparison": "comparison.json"}


def main(task: str, *arguments: str) -> None:
    given = dict(argument.split("=", 1) for argument in arguments)
    params = {name: value for name, value in given.items() if name in FIELDS}
    run = {name: given.get(name, "") for name in ("run_id", "default_namespace")}
    calls: dict[str, Callable[[], object]] = {
        "plan": lambda: tasks.plan(
            params,
            OUTPUTS / PLAN,
            pipeline=given["pipeline"],
            engine="argo",
            deadline_s=int(given["deadline_s"]),
            installation=given["installation"],
            **run,
        ),
        "preflight": lambda: tasks.preflight(INPUTS / PLAN, OUTPUTS / RECORD),
        "sweep": lambda: tasks.sweep(INPUTS / PLAN, INPUTS / RECORD, OUTPUTS / RECORD),
        "analyze": lambda: tasks.analyze(INPUTS / PLAN, INPUTS / RECORD, OUTPUTS / RECORD),
        "report": lambda: tasks.report(INPUTS / RECORD, _outputs("verdict", *REPORT_FILES.values())),
        "notify": lambda: tasks.notify(INPUTS / PLAN, INPUTS / RECORD),
        "gate": lambda: tasks.gate(INPUTS / RECORD, params["fail_on"], INPUTS / PLAN),
        "cleanup": lambda: tasks.cleanup(params, **run),
        "compare": lambda: tasks.compare(params, _outputs(*COMPARISON_FILES.values())),
    }
    if calls[task]() is False:
        (OUTPUTS / IDLE).write_text("true")


def _outputs(*names: str) -> dict[str, Path]:
    return {name: OUTPUTS / name for name in names}


if __name__ == "__main__":
    main(*sys.argv[1:])
