"""The compiled pipelines on a real Kubeflow Pipelines."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.kubeflow.installation import RUN_TIMEOUT_S, wait_for

pytestmark = pytest.mark.timeout(2 * RUN_TIMEOUT_S)


def _shows(locator, text):
    locator.filter(has_text=text).wait_for()


def _read_page(kubeflow, ui, run):
    """Checks what every sweep's page shows, and gives the verdict."""
    ui.open_steps(run)
    headline = ui.headline()
    assert float(headline["nodes_swept"]) == 2
    assert float(headline["all_reduce_peak_busbw_gb_per_s"]) > 0
    report = ui.report()
    _shows(report, kubeflow.name)
    _shows(report, run)
    assert report.locator("svg").count()
    wait_for(lambda: not kubeflow.leftovers(run), "the run's objects to go")
    return headline["verdict"]


def _daily(at):
    return f"{at.minute} {at.hour} * * *"


def test_a_run_from_the_ui_needs_no_field_and_its_page_outlives_the_workflow(kubeflow, ui):
    kubeflow.install()
    ui.upload(kubeflow.compiled / "kubeflow.yaml", kubeflow.name)
    run = ui.create_run()
    assert kubeflow.final_state(run) == "SUCCEEDED"
    # As Kubeflow 2.17 does an hour after the run.
    kubeflow.kubectl("delete", "workflows,pods", "-l", f"pipeline/runid={run}")
    assert _read_page(kubeflow, ui, run) in ("pass", "warn")
    _shows(ui.log("plan"), f"cluster {kubeflow.name}")
    assert json.loads(ui.stored("record"))["run_id"] == run
    assert ui.stored("acceptance").startswith("node,")


def test_submit_with_the_steps_image_as_a_parameter(kubeflow, ui):
    kubeflow.install(name_image=False)
    run, status = kubeflow.submit("--param", f"steps_image={kubeflow.steps_image}")
    assert status == 0
    assert _read_page(kubeflow, ui, run) in ("pass", "warn")
    annotations = [pod["metadata"]["annotations"] for pod in kubeflow.steps(run).values()]
    assert {each.get("karpenter.sh/do-not-disrupt") for each in annotations} == {"true"}


def test_a_failing_sweep_fails_the_run_and_has_a_report(kubeflow, ui):
    kubeflow.install(floors=[{"size_bytes": "1M", "min_busbw_gb_per_s": 5000}])
    run, status = kubeflow.submit()
    assert (status, kubeflow.final_state(run)) == (1, "FAILED")
    assert _read_page(kubeflow, ui, run) == "fail"
    _shows(ui.report(), "below-floor")


def test_a_schedule_starts_a_sweep_and_is_replaced_only_between_runs(kubeflow, ui):
    kubeflow.install()
    assert kubeflow.schedule(_daily(datetime.now(UTC) + timedelta(seconds=90))).stdout.startswith("Created")
    run = kubeflow.first_scheduled_run()
    later = datetime.now(UTC) + timedelta(hours=12)
    refused = kubeflow.schedule(_daily(later))
    assert (refused.returncode, "is under way" in refused.stderr) == (3, True)
    assert kubeflow.final_state(run) == "SUCCEEDED"
    assert kubeflow.schedule(_daily(later)).stdout.startswith("Updated")
    (schedule,) = kubeflow.schedules()
    assert (schedule.trigger.cron_schedule.cron, schedule.status) == (f"0 {_daily(later)}", "ENABLED")
    assert _read_page(kubeflow, ui, run) in ("pass", "warn")


def test_a_start_that_was_missed_hours_ago_takes_no_node(kubeflow):
    kubeflow.install()
    assert kubeflow.schedule(_daily(datetime.now(UTC) - timedelta(hours=3))).returncode == 0
    (schedule,) = kubeflow.schedules()
    listed = json.loads(kubeflow.kubectl("get", "scheduledworkflows", "-o", "json"))["items"]
    (name,) = (each["metadata"]["name"] for each in listed if each["metadata"]["uid"] == schedule.recurring_run_id)
    # As if it had been paused for two days.
    since = f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%dT%H:%M:%SZ}"
    patch = {"spec": {"trigger": {"cronSchedule": {"startTime": since}}}}
    kubeflow.kubectl("patch", "scheduledworkflow", name, "--type=merge", "-p", json.dumps(patch))
    run = kubeflow.first_scheduled_run()
    wait_for(lambda: kubeflow.steps(run).keys() & {"preflight", "cleanup"}, "the step after plan")
    assert "preflight" not in kubeflow.steps(run)
    assert "this run is skipped" in kubeflow.log(run, "plan")


def test_a_bad_parameter_fails_in_plan_of_the_latest_uploaded_version(kubeflow):
    kubeflow.install()
    name, path = "nccl-sweep-preflight", str(kubeflow.compiled / "kubeflow-preflight.yaml")
    pipeline = kubeflow.client.get_pipeline_id(name) or kubeflow.client.upload_pipeline(path, name).pipeline_id
    version = kubeflow.client.upload_pipeline_version(path, kubeflow.name, pipeline).pipeline_version_id
    done = kubeflow.command("submit", "no-such-site", "--pipeline", "preflight", "--wait")
    assert done.returncode == 2, done.stderr
    run = done.stdout.split()[-1]  # after the links that the upload printed
    assert kubeflow.client.get_run(run).pipeline_version_reference.pipeline_version_id == version
    assert '"no-such-site" is neither a preset nor a ConfigMap' in kubeflow.log(run, "plan")


def test_a_step_that_stays_pending_ends_the_run(kubeflow):
    kubeflow.install("--deadline-s", 150, history={"volume_claim": "missing"})
    run, status = kubeflow.submit()
    assert status == 3
    assert "the run has reached its deadline" in kubeflow.log(run, "deadline")


def test_a_named_account_has_all_that_a_run_needs(kubeflow):
    kubeflow.kubectl("create", "serviceaccount", kubeflow.name)
    kubeflow.install("--service-account", kubeflow.name)
    run, status = kubeflow.submit("--pipeline", "preflight")
    assert status == 0
    assert {pod["spec"]["serviceAccountName"] for pod in kubeflow.steps(run).values()} == {kubeflow.name}
    deadlines = ["-l", f"pipeline/runid={run}", "-o", "jsonpath={.items[*].spec.activeDeadlineSeconds}"]
    assert kubeflow.kubectl("get", "workflows", *deadlines)


def test_a_schedule_has_its_named_account_or_is_not_made(kubeflow):
    kubeflow.install("--service-account", kubeflow.name)
    done = kubeflow.schedule(_daily(datetime.now(UTC) + timedelta(hours=12)))
    accounts = [schedule.service_account for schedule in kubeflow.schedules()]
    if done.returncode:
        assert (accounts, "ignores a recurring run's account" in done.stderr) == ([], True), done.stderr
    else:
        assert accounts == [kubeflow.name]
