"""What `compile` writes. NCCL_SWEEP_REGENERATE=1 rewrites the committed files."""

import os
import re

import pytest
import yaml

from nccl_sweep.components.launch.manifests.template import USER_ID
from nccl_sweep.components.model.loading import load_config, parse_config, preset_names
from nccl_sweep.components.runtime.parameters import PIPELINE_PARAMETERS
from nccl_sweep.pipelines import argo, kubeflow
from nccl_sweep.pipelines.compiling import compiled_files, installation
from nccl_sweep.pipelines.installation import file_name
from nccl_sweep.pipelines.rbac import install_objects
from tests.conftest import ROOT

COMMITTED = ROOT / "pipelines" / "compiled"


@pytest.fixture(scope="module")
def files():
    return compiled_files(installation("auto-job"), "0 2 * * *")


@pytest.fixture(scope="module")
def site_files():
    overrides = ["history={url: 's3://bucket/nccl', secret: store-keys}", "env={NOTE: '{{workflow.name}} $(HOME)'}"]
    return compiled_files(installation("tcp-job", overrides, image="registry.example/steps:1", pull_secret="pull"))


def _documents(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def _rights(objects):
    return {
        (obj["metadata"].get("namespace"), group, resource, verb)
        for obj in objects
        for rule in obj.get("rules", [])
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_committed_files_are_current(files):
    if os.environ.get("NCCL_SWEEP_REGENERATE"):
        for name, text in files.items():
            (COMMITTED / name).parent.mkdir(parents=True, exist_ok=True)
            (COMMITTED / name).write_text(text)
    assert {str(path.relative_to(COMMITTED)) for path in COMMITTED.rglob("*.yaml")} == files.keys()
    for name, text in files.items():
        committed, current = (
            _documents(re.sub("sdkVersion: .*", "", t)) for t in ((COMMITTED / name).read_text(), text)
        )
        assert committed == current, f"{name} is out of date; run this test with NCCL_SWEEP_REGENERATE=1"


@pytest.mark.parametrize("pipeline", PIPELINE_PARAMETERS)
def test_both_engines_show_the_same_described_form(files, pipeline):
    on_kubeflow = _documents(files[file_name("kubeflow", pipeline)])[0]["root"]["inputDefinitions"]["parameters"]
    on_argo = _documents(files[file_name("argo", pipeline)])[0]["spec"]["arguments"]["parameters"]
    assert {name: (field["defaultValue"], field["description"]) for name, field in on_kubeflow.items()} == {
        field["name"]: (field["value"], field["description"]) for field in on_argo
    }
    assert on_kubeflow.keys() == {*PIPELINE_PARAMETERS[pipeline], "steps_image"}
    assert on_kubeflow["config"]["defaultValue"] == "auto-job"
    assert load_config("auto-job").fabric == "auto", "nobody has chosen tcp, which skips the fabric's checks"


@pytest.mark.parametrize("pipeline", PIPELINE_PARAMETERS)
def test_no_kubeflow_task_is_cached_or_installs_anything(site_files, pipeline):
    text = site_files[file_name("kubeflow", pipeline)]
    spec, platform = _documents(text)
    assert "enableCache" not in text
    assert "pip install" not in text
    assert platform["platforms"]["kubernetes"].keys() == {"deploymentSpec"}
    for label, executor in spec["deploymentSpec"]["executors"].items():
        settings = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][label]
        assert executor["container"]["image"] == "registry.example/steps:1"
        assert {"resourceCpuRequest", "resourceMemoryRequest"} <= executor["container"]["resources"].keys()
        # All known to 2.5.
        assert settings.keys() <= {
            "activeDeadlineSeconds",
            "imagePullSecret",
            "secretAsVolume",
            "podMetadata",
            "fieldPathAsEnv",
        }
        assert settings["podMetadata"]["annotations"] == {
            "karpenter.sh/do-not-disrupt": "true",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        }
        assert int(settings["activeDeadlineSeconds"]) > 0
        assert settings["imagePullSecret"][0]["secretName"] == "pull"
        assert ("store-keys" in str(settings)) == (label in ("exec-plan", "exec-analyze", "exec-compare"))
        assert ("nccl-sweep-notify" in str(settings)) == (label in ("exec-notify", "exec-cleanup", "exec-deadline"))
    # The backend resolves a placeholder only where it is a whole value.
    assert set(re.findall(r"constant: (.*\{\{.*)", text)) <= {"'{{$.pipeline_job_uuid}}'"}


@pytest.mark.parametrize(
    ("version", "non_root", "deadline_s"), [("2.15.2", None, None), ("2.16", True, None), ("v2.17.0", True, 7200)]
)
def test_a_backend_gets_the_settings_that_it_knows_and_no_others(version, non_root, deadline_s):
    site = installation("tcp-job", kfp_version=version, deadline_s=7200)
    settings = _documents(kubeflow.to_yaml(kubeflow.pipeline(site, "compare")))[1]["platforms"]["kubernetes"]
    assert settings.get("pipelineConfig", {}).get("activeDeadlineSeconds") == deadline_s
    tasks = settings["deploymentSpec"]["executors"]
    assert int(tasks["exec-deadline"]["activeDeadlineSeconds"]) > 7200
    task = tasks["exec-compare"]
    assert task.get("securityContext", {}).get("runAsNonRoot") == non_root


def test_without_arguments_compile_writes_the_committed_files_whose_only_image_is_a_parameter(invoke, files, tmp_path):
    assert invoke("compile", "--out", tmp_path).returncode == 0
    for name in (file_name(engine, pipeline) for engine in ("kubeflow", "argo") for pipeline in PIPELINE_PARAMETERS):
        assert (tmp_path / name).read_text() == files[name]
        images = re.findall(r"^ +image: (.*)", files[name], re.MULTILINE)
        assert images and all("steps_image" in image for image in images)


def test_the_steps_image_runs_as_the_user_that_the_specs_name():
    assert f"\nUSER {USER_ID}:{USER_ID}\n" in (ROOT / "containers" / "steps.Containerfile").read_text()


def test_both_engines_hand_over_the_same_artifacts(files):
    on_kubeflow = _documents(files["kubeflow.yaml"])[0]["components"]["comp-report"]["outputDefinitions"]["artifacts"]
    (on_argo,) = (t for t in _documents(files["argo.yaml"])[0]["spec"]["templates"] if t["name"] == "report")
    assert on_kubeflow.keys() == {artifact["name"] for artifact in on_argo["outputs"]["artifacts"]}


def test_an_argo_run_sets_only_what_template_referencing_allows_and_has_the_templates_account(files):
    assert argo.workflow("sweep", "argo", {"nodes": "4"})["spec"].keys() == {"workflowTemplateRef", "arguments"}
    assert _documents(files["argo-cron.yaml"])[0]["spec"]["workflowSpec"].keys() == {"workflowTemplateRef"}
    assert _documents(files["argo.yaml"])[0]["spec"]["serviceAccountName"] == "nccl-sweep"


@pytest.mark.parametrize("pipeline", PIPELINE_PARAMETERS)
def test_argo_refers_only_to_declared_parameters_and_archives_nothing(site_files, pipeline):
    """`argo lint` misses the first."""
    text = site_files[file_name("argo", pipeline)]
    spec = _documents(text)[0]["spec"]
    assert set(re.findall(r"\{\{workflow\.parameters\.(\w+)", text)) == set(PIPELINE_PARAMETERS[pipeline])
    assert spec["activeDeadlineSeconds"] > 0
    assert spec["imagePullSecrets"] == [{"name": "pull"}]
    assert spec.get("onExit") == (None if pipeline == "compare" else "cleanup")
    for template in spec["templates"][1:]:
        assert all(a["archive"] == {"none": {}} for a in template.get("outputs", {}).get("artifacts", []))
        assert not template["container"].keys() & {"env", "envFrom"}
        assert ("history-secret" in str(template)) == (template["name"] in ("plan", "analyze", "compare"))


def test_a_sites_text_is_in_its_config_map_and_never_where_an_engine_substitutes(site_files):
    assert [name for name, text in site_files.items() if "$(HOME)" in text] == ["rbac.yaml"]
    config_map = _documents(site_files["rbac.yaml"])[-1]
    assert parse_config(config_map["data"]["config.yaml"], "site").env["NOTE"] == "{{workflow.name}} $(HOME)"
    assert f"value: {config_map['metadata']['name']}\n" in site_files["argo.yaml"]


@pytest.mark.parametrize("preset", preset_names())
def test_a_configuration_survives_the_way_into_its_config_map(preset):
    overrides = ["cluster=Zürich #1", "nodes={min: 2}", "sweep.max_bytes=1G"]
    config_map = install_objects(installation(preset, overrides))[-1]
    assert parse_config(config_map["data"]["config.yaml"], "site") == load_config(preset, overrides)


def test_rights_follow_the_launchers_and_namespaces_and_have_no_wildcard():
    plain = _rights(install_objects(installation("tcp-job", worker_namespaces=["a"])))
    wider = _rights(install_objects(installation("tcp-job", worker_namespaces=["a", "b"], launchers=["pytorchjob"])))
    assert {right[:3] for right in wider - plain if right[0] == "a"} == {("a", "kubeflow.org", "pytorchjobs")}
    assert {right[1:] for right in wider if right[0] == "a"} == {right[1:] for right in wider if right[0] == "b"}
    assert not any("*" in right for right in wider)
    assert {verb for namespace, _, _, verb in wider if namespace is None} <= {"get", "list", "watch"}
    assert not any(resource == "pods" for namespace, _, resource, _ in wider if namespace == "kubeflow")


def test_labelling_nodes_is_a_permission_of_its_own():
    plain, labelling = (
        _rights(install_objects(installation("tcp-job", [f"notify.label_nodes={on}"]))) for on in (0, 1)
    )
    assert labelling - plain == {(None, "", "nodes", "patch")}


@pytest.mark.parametrize(("preset", "level"), [("tcp-job", None), ("infiniband-pytorchjob", "privileged")])
def test_the_workers_namespace_is_privileged_only_for_a_fabric_that_needs_it(preset, level):
    namespace = install_objects(installation(preset))[0]
    assert namespace["metadata"].get("labels", {}).get("pod-security.kubernetes.io/enforce") == level


@pytest.mark.parametrize(
    "named",
    [
        {"worker_namespaces": ["team-a", "kube-system"]},
        {"worker_namespaces": ["nccl-sweep"]},
        {"overrides": ["kubernetes.namespace=team-a"]},
        {"namespace": "nccl-sweep"},
    ],
)
def test_a_namespace_that_the_user_names_is_not_in_the_install_file(named):
    assert "Namespace" not in {obj["kind"] for obj in install_objects(installation("infiniband-pytorchjob", **named))}


def test_compile_says_what_a_named_namespace_needs(invoke, tmp_path):
    done = invoke("compile", "infiniband-pytorchjob", "--worker-namespace", "team-a", "--out", tmp_path)
    assert "team-a must exist already, and its Pod Security level must be `privileged`" in done.stdout


@pytest.mark.parametrize(
    ("named", "made", "bound"),
    [(None, ["nccl-sweep"], ["nccl-sweep", "pipeline-runner", "default-editor"]), ("cloud", [], ["cloud"])],
)
def test_the_rights_go_to_the_default_accounts_or_to_the_named_one_alone(named, made, bound):
    site = installation("tcp-job", namespace="team-a", service_account=named)
    objects = install_objects(site)
    assert [obj["metadata"]["name"] for obj in objects if obj["kind"] == "ServiceAccount"] == made
    subjects = {tuple((s["namespace"], s["name"]) for s in obj["subjects"]) for obj in objects if "subjects" in obj}
    assert subjects == {tuple(("team-a", name) for name in bound)}
    assert argo.workflow_template(site, "compare")["spec"]["serviceAccountName"] == bound[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--cron", "0 0 2 * * *"], "needs five fields"),
        (["--kfp-version", "1.10"], "2.5 or later"),
        (["--kfp-version", "latest"], "such as 2.17"),
        (["--launcher", "slurm"], "choose from job, pods"),
        (["--image", "${REGISTRY}/steps"], "is not an image"),
        (["--namespace", "My ProcessGroup"], "is not a namespace"),
        (["--service-account", "group:runner"], '--service-account "group:runner"'),
        (["--worker-namespace", "*"], "is not a namespace"),
        (["--set", "sweep.algorithms=rign"], "choose from default"),
    ],
)
def test_bad_input_writes_nothing(invoke, tmp_path, arguments, words):
    done = invoke("compile", "--out", tmp_path / "out", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out").exists()


def test_the_default_deadline_lets_a_run_wait_for_its_turn_and_then_for_a_queue():
    site = installation("tcp-job", ["kubernetes.waits.queue_s=36000"])
    assert site.deadline_s > 2 * 36000 + site.config.timeouts.run_s
