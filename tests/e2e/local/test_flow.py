"""The same steps under kfp.local and in one process, with real ranks."""

import json
import re
import signal
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from kfp import components, local

from nccl_sweep.components import steps
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.record import read_record, write_record
from nccl_sweep.components.runtime import tasks
from nccl_sweep.pipelines.in_process import run_flow
from tests.conftest import ROOT
from tests.support.swept_records import fault, swept

SMALL = ["sweep.collectives=all_reduce", "sweep.min_bytes=1K", "sweep.max_bytes=4K", "env={HF_TOKEN: hunter2}"]
RESULTS = {"run.json", "report.html", "summary.md", "measurements.csv", "metrics.prom"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    run_flow(load_config("local", SMALL), folder)
    return folder


@pytest.fixture
def plan_path(tmp_path):
    steps.plan(load_config("local", SMALL), tmp_path / "plan.json")
    return tmp_path / "plan.json"


def test_the_results_are_five_files_with_no_secret(out):
    assert {path.name for path in out.iterdir()} == RESULTS
    assert not any("hunter2" in path.read_text() for path in out.iterdir())


@pytest.mark.filterwarnings("ignore")  # about images and resources, which the local runner passes over
def test_the_compiled_kubeflow_pipeline_gives_the_same_kind_of_record(out, tmp_path, notified):
    local.init(runner=local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path))
    pipeline = components.load_component_from_file(str(ROOT / "pipelines" / "compiled" / "kubeflow.yaml"))
    pipeline(config="local", collectives="all_reduce", min_bytes="1K", max_bytes="4K")

    (folder,) = tmp_path.glob("*/**/report/record")
    theirs, ours = read_record(folder), read_record(out / "run.json")
    assert theirs.verdict == ours.verdict != "incomplete"
    assert [theirs.key(m) for m in theirs.measurements] == [ours.key(m) for m in ours.measurements] != []
    assert all(m.usable for m in theirs.measurements)
    assert {key for key, value in theirs if value} == {key for key, value in ours if value}
    assert "<svg" in (folder.parent / "report").read_text()
    assert (folder.parent / "acceptance").read_text().startswith("node,")
    shown = json.loads((folder.parent / "executor_output.json").read_text())["artifacts"]["headline"]["artifacts"][0]
    assert shown["metadata"]["all_reduce_latency_us"] > 0
    assert not any("T0PSECRET" in path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert notified.pushes()
    assert notified.messages() == []  # the exit task knew that there was a verdict


def test_sigterm_gives_an_incomplete_report_of_what_was_measured(tmp_path):
    sent = []

    def interrupt_once_measured(progress):
        if not sent and read_record(tmp_path / "run.json").measurements:
            sent.append(progress)
            signal.raise_signal(signal.SIGTERM)

    record = run_flow(load_config("local", ["sweep.depth=thorough"]), tmp_path, on_progress=interrupt_once_measured)
    assert (record.verdict, "interrupted" in {finding.code for finding in record.findings}) == ("incomplete", True)
    assert 0 < len(record.measurements) < record.planned_cells
    assert {path.name for path in tmp_path.iterdir()} == RESULTS, record.findings


def test_no_sweep_follows_an_interrupted_preflight(plan_path, tmp_path):
    write_record(swept(findings=[fault(code="interrupted", status="warn")], measurements=[]), tmp_path / "run.json")
    steps.sweep(plan_path, tmp_path / "run.json", tmp_path / "run.json")
    steps.analyze(plan_path, tmp_path / "run.json", tmp_path / "run.json")
    record = read_record(tmp_path / "run.json")
    assert (record.verdict, record.measurements) == ("incomplete", [])


def test_a_good_sweep_does_not_hide_a_preflight_that_broke(plan_path, tmp_path):
    broken = swept(findings=[fault(code="step-failed", status="warn")], measurements=[], complete=False)
    write_record(broken, tmp_path / "run.json")
    steps.sweep(plan_path, tmp_path / "run.json", tmp_path / "run.json")
    record = read_record(tmp_path / "run.json")
    assert (record.verdict, bool(record.measurements)) == ("incomplete", True)
    assert "step-failed" in {finding.code for finding in record.findings}


def test_a_report_that_cannot_be_written_is_no_pass(tmp_path):
    write_record(swept(), tmp_path / "run.json")
    steps.report(tmp_path / "run.json", tmp_path / "run.json" / "under-a-file")
    record = read_record(tmp_path / "run.json")
    assert (record.verdict, len(record.measurements)) == ("incomplete", 1)
    assert "cannot be written" in record.findings[0].message


def test_a_task_stops_before_the_pipelines_deadline_and_succeeds(tmp_path):
    plan, record = tmp_path / "plan", tmp_path / "record"
    run = {"run_id": "{{x}}", "default_namespace": "", "installation": "nccl-sweep"}
    tasks.plan({"config": "local"}, plan, pipeline="sweep", engine="argo", deadline_s=1, **run)
    assert "{{" not in json.loads(plan.read_text())["run_id"]
    write_record(swept(measurements=[]), record)
    tasks.sweep(plan, record, record)
    assert read_record(record).verdict == "incomplete"
    assert any("the pipeline's deadline" in finding.message for finding in read_record(record).findings)


@pytest.mark.parametrize(
    ("record", "statuses"),
    [
        (swept(), (0, 0, 0)),
        (swept(findings=[fault(status="warn")]), (0, 1, 0)),
        (swept(findings=[fault()]), (1, 1, 0)),
        (swept(complete=False), (3, 3, 0)),
    ],
)
def test_the_gate(tmp_path, record, statuses):
    write_record(record, tmp_path / "run.json")
    assert tuple(steps.gate(tmp_path / "run.json", fail_on) for fail_on in ("fail", "warn", "never")) == statuses


def test_in_the_steps_image_a_preflight_does_not_pass_by_checking_its_own_pod():
    without_torch = (
        "import sys; sys.modules['torch'] = None;"
        "from nccl_sweep.components.runtime.argo_task import main; main(*sys.argv[1:])"
    )
    arguments = ["plan", "config=local", "pipeline=preflight", "deadline_s=60", "installation=nccl-sweep"]
    done = subprocess.run([sys.executable, "-c", without_torch, *arguments], capture_output=True, text=True)
    assert (done.returncode, "this step's own pod" in done.stderr) == (2, True), done.stderr


def test_the_steps_image_has_all_that_a_task_can_import():
    code = """
import importlib, pathlib, sys
import nccl_sweep.components as package
root = pathlib.Path(package.__file__).parent
for path in root.rglob("*.py"):
    parts = path.relative_to(root).with_suffix("").parts
    if parts[0] not in ("node", "lint", "kubeflow"):
        importlib.import_module(".".join((package.__name__, *parts)).removesuffix(".__init__"))
import nccl_sweep.components.runtime.argo_task
ours = [value for name, module in sys.modules.items() if name.startswith("nccl_s") for value in vars(module).values()]
homes = {str(getattr(value, "__module__", None) or getattr(value, "__name__", "")) for value in ours}
print("torch" in sys.modules, *{home.split(".")[0] for home in homes})
"""
    torch, *modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    pinned = set(re.findall(r"^(.+)==", (ROOT / "containers" / "steps-requirements.txt").read_text(), re.MULTILINE))
    providers = packages_distributions()
    needed = {name.lower().replace("_", "-") for module in modules for name in providers.get(module, [])}
    assert torch == "False"
    assert "pydantic" in needed
    assert needed - pinned <= {"nccl-sweep"}
