"""The tasks as Kubeflow components. Nothing that a task imports may import this.

Only a function's own source reaches its pod, so each imports what it needs, and its annotations use kfp's bare names.
A docstring is the component's description in Kubeflow.
"""

from collections.abc import Callable
from typing import Any

from kfp import dsl
from kfp.dsl import HTML, Artifact, Dataset, Input, Markdown, Metrics, Output


def plan(
    plan: Output[Artifact],
    config: str,
    cluster: str = "",
    namespace: str = "",
    nodes: str = "",
    node_selector: str = "",
    worker_image: str = "",
    collectives: str = "",
    algorithms: str = "",
    protocols: str = "",
    min_bytes: str = "",
    max_bytes: str = "",
    history: str = "",
    candidates: str = "",
    fail_on: str = "fail",
    steps_image: str = "",
    pipeline: str = "sweep",
    run_id: str = "",
    default_namespace: str = "",
    deadline_s: int = 21600,
    installation: str = "nccl-sweep",
) -> bool:
    """Check the parameters, the configuration and the permissions, and give whether there is anything to do."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    params = {
        "config": config, "cluster": cluster, "namespace": namespace, "nodes": nodes, "node_selector": node_selector,
        "worker_image": worker_image, "collectives": collectives, "algorithms": algorithms, "protocols": protocols,
        "min_bytes": min_bytes, "max_bytes": max_bytes, "history": history, "fail_on": fail_on,
        "steps_image": steps_image, "candidates": candidates,
    }  # fmt: skip
    return tasks.plan(
        params,
        Path(plan.path),
        pipeline=pipeline,
        engine="kubeflow",
        run_id=run_id,
        default_namespace=default_namespace,
        deadline_s=deadline_s,
        installation=installation,
    )


def preflight(plan: Input[Artifact], record: Output[Artifact]) -> None:
    """Check every selected node, without taking a GPU."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.preflight(Path(plan.path), Path(record.path))


def sweep(plan: Input[Artifact], record_in: Input[Artifact], record: Output[Artifact]) -> None:
    """Measure the collectives on the nodes that passed."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.sweep(Path(plan.path), Path(record_in.path), Path(record.path))


def analyze(plan: Input[Artifact], record_in: Input[Artifact], record: Output[Artifact]) -> None:
    """Judge the run against the hardware and the history, and add it to the history."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.analyze(Path(plan.path), Path(record_in.path), Path(record.path))


def report(
    record_in: Input[Artifact],
    report: Output[HTML],
    summary: Output[Markdown],
    headline: Output[Metrics],
    record: Output[Artifact],
    measurements: Output[Dataset],
    metrics: Output[Artifact],
    evidence: Output[Artifact],
    acceptance: Output[Dataset],
    tickets: Output[Markdown],
    tickets_json: Output[Artifact],
) -> str:
    """Write the report, whatever the verdict, and give the verdict."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    artifacts = {
        "report.html": report, "summary.md": summary, "headline.json": headline, "run.json": record,
        "measurements.csv": measurements, "metrics.prom": metrics, "evidence.txt": evidence,
        "acceptance.csv": acceptance, "tickets.md": tickets, "tickets.json": tickets_json,
    }  # fmt: skip
    figures = tasks.report(Path(record_in.path), {name: Path(artifact.path) for name, artifact in artifacts.items()})
    for name, value in figures.items():
        headline.log_metric(name, value)
    return str(figures["verdict"])


def notify(plan: Input[Artifact], record_in: Input[Artifact]) -> None:
    """Post the verdict, push the metrics and label blamed nodes, as far as the site has chosen to."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.notify(Path(plan.path), Path(record_in.path))


def gate(record_in: Input[Artifact], fail_on: str = "fail", plan: Input[Artifact] = None) -> None:
    """Fail the run if the verdict is bad."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.gate(Path(record_in.path), fail_on, plan and Path(plan.path))


def completion_gate(record_in: Input[Artifact], fail_on: str = "fail", plan: Input[Artifact] = None) -> None:
    """Fail only if the run is incomplete, which says nothing against the hardware."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    tasks.completion_gate(Path(record_in.path), fail_on, plan and Path(plan.path))


def deadline(
    deadline_s: int,
    config: str = "",
    run_id: str = "",
    cluster: str = "",
    namespace: str = "",
    default_namespace: str = "",
) -> None:
    """Run beside the other steps, and end the run at its deadline, also if a step stays Pending."""
    from nccl_sweep.components.runtime import tasks

    params = {"config": config, "cluster": cluster, "namespace": namespace}
    tasks.deadline(deadline_s, params, run_id=run_id, default_namespace=default_namespace)


def cleanup(config: str, run_id: str, cluster: str = "", namespace: str = "", default_namespace: str = "") -> None:
    """For an exit handler: remove what the run left, and notify if it ended without a verdict."""
    from nccl_sweep.components.runtime import tasks

    params = {"config": config, "cluster": cluster, "namespace": namespace}
    tasks.cleanup(params, run_id=run_id, default_namespace=default_namespace)


def compare(
    report: Output[HTML],
    summary: Output[Markdown],
    comparison: Output[Artifact],
    config: str,
    clusters: str = "",
    history: str = "",
) -> None:
    """Compare the latest runs of the named clusters in a history."""
    from pathlib import Path

    from nccl_sweep.components.runtime import tasks

    artifacts = {"comparison.html": report, "comparison.md": summary, "comparison.json": comparison}
    params = {"config": config, "clusters": clusters, "history": history}
    tasks.compare(params, {name: Path(artifact.path) for name, artifact in artifacts.items()})


_FUNCTIONS: tuple[Callable[..., Any], ...] = (
    plan, preflight, sweep, analyze, report, notify, gate, completion_gate, deadline, cleanup, compare,
)  # fmt: skip


def components(image: str) -> dict[str, Any]:
    """By name. The image holds kfp and nccl-sweep, so no task installs anything."""
    return {f.__name__: dsl.component(f, base_image=image, install_kfp_package=False) for f in _FUNCTIONS}
