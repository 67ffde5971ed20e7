"""A secret in the configuration reaches the workers, and nothing that is stored or shown."""

import base64
import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from nccl_sweep.components.core.types.credentials import is_secret, resolved
from nccl_sweep.components.launch.manifests.launchers import LAUNCHERS
from nccl_sweep.components.launch.manifests.render import example_launch, sweep_objects
from nccl_sweep.components.launch.manifests.template import preflight_template
from nccl_sweep.components.launch.monitor.lifetime import deadline_job
from nccl_sweep.components.model.config.credentials import join_secrets, split_secrets
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import parse_config
from nccl_sweep.components.model.plan import Plan, read_plan
from nccl_sweep.components.notify.origin import command_origin
from nccl_sweep.components.runtime import tasks
from tests.support.objects import workers

SIDECAR = {"name": "side", "image": "a", "args": ["--token=hush6"], "env": [{"name": "DB_PASS", "value": "hush7"}]}
SITE = {
    "launcher": "job",
    "env": {"HF_TOKEN": "hush0 $$ '\"", "HTTPS_PROXY": "http://me:hush1@proxy", "NCCL_IB_PKEY": "32769", "A": "b"},
    "rank_env": [{"API_KEY": "hush2"}],
    "tuning": {"variants": {"v": {"PASSWORD": "hush3"}}},
    "command": {"run": "WANDB_API_KEY='hush 4' train --password hush5 --epochs 3"},
    "nccl_tests": {"mpirun_options": ["-x", "A_TOKEN=hush hush9"]},
    "kubernetes": {"env": {"AWS_SECRET_ACCESS_KEY": "hush8"}, "pod_patch": {"spec": {"containers": [SIDECAR]}}},
}


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.yaml").write_text(json.dumps(SITE))
    return tmp_path / "site.yaml"


def job_spec_in(objects):
    return json.loads(gzip.decompress(base64.b64decode(objects[0]["binaryData"]["job-spec"])))


def readable(objects):
    return json.dumps([[obj | {"binaryData": None} for obj in objects], job_spec_in(objects)])


def assert_the_workers_get_every_value(objects, secret_name, values):
    """Fills in the pod's variables as a kubelet would, and the orders as an agent does."""

    def environment(container):
        sources = {e["name"]: e["valueFrom"]["secretKeyRef"] for e in container["env"] if "secretKeyRef" in str(e)}
        return {name: values[source["key"]] for name, source in sources.items() if source["name"] == secret_name}

    containers = workers(objects)[0]["spec"]["containers"]
    ours, sidecar = map(environment, containers)
    job_spec = resolved(job_spec_in(objects), ours)
    assert (job_spec["env"], job_spec["rank_env"]) == (SITE["env"], SITE["rank_env"])
    assert job_spec["command"]["run"][-1] == SITE["command"]["run"]
    assert job_spec["tuning"]["variants"] == SITE["tuning"]["variants"]
    assert job_spec["nccl_tests"]["mpirun_options"] == SITE["nccl_tests"]["mpirun_options"]
    assert (ours["HF_TOKEN"], ours["AWS_SECRET_ACCESS_KEY"]) == (SITE["env"]["HF_TOKEN"], "hush8")
    assert (sidecar["DB_PASS"], sidecar[containers[1]["args"][0].removeprefix("--token=$(")[:-1]]) == ("hush7", "hush6")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launch_has_them_in_its_own_secret_alone(launcher):
    config = parse_config(json.dumps(SITE | {"launcher": launcher}), "site")
    launch = example_launch(config, "launch", None)
    objects = sweep_objects(launch, Plan(run_id="r", started_at=datetime.now(UTC), config=config).job_spec(1))
    (secret,) = (obj for obj in objects if obj["kind"] == "Secret")
    others = [obj for obj in objects if obj is not secret]
    assert "hush" not in readable([*others, deadline_job(launch, 1), preflight_template(launch, True)])
    assert_the_workers_get_every_value(objects, "launch", secret["stringData"])


def test_render_prints_them_only_when_asked(invoke, site):
    done = invoke("render", site)
    objects = list(yaml.safe_load_all(done.stdout))
    assert "hush" not in readable(objects) + done.stderr and "--print-secrets" in done.stderr
    secret = yaml.safe_load(invoke("render", site, "--print-secrets").stdout)
    values = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
    assert_the_workers_get_every_value(objects, secret["metadata"]["name"], values)


def test_compile_writes_them_to_no_file(invoke, site, tmp_path):
    command = ["compile", site, "--out", tmp_path / "deploy", "--worker-namespace", "gpus"]
    secret = yaml.safe_load(invoke(*command, "--print-secrets").stdout)
    assert secret["metadata"]["namespace"] == "gpus" and not (tmp_path / "deploy").exists()
    assert "env.HF_TOKEN" in invoke(*command).stderr
    assert not any("hush" in path.read_text() for path in (tmp_path / "deploy").rglob("*.yaml"))
    installed = yaml.safe_load_all((tmp_path / "deploy" / "rbac.yaml").read_text())
    (text,) = (obj["data"]["config.yaml"] for obj in installed if "data" in obj)
    config = parse_config(text, "ConfigMap")
    job_spec = Plan(run_id="r", started_at=datetime.now(UTC), config=config).job_spec(1)
    values = {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
    objects = sweep_objects(example_launch(config, "launch", None), job_spec)
    assert_the_workers_get_every_value(objects, secret["metadata"]["name"], values)


def test_the_plan_artifact_has_none_and_the_sweep_has_all(site, tmp_path, monkeypatch):
    site.write_text(json.dumps(SITE | {"launcher": "local"}))
    plan, given = tmp_path / "plan", []
    tasks.plan(
        {"config": str(site)},
        plan,
        pipeline="sweep",
        engine="argo",
        run_id="r",
        default_namespace="",
        deadline_s=600,
        installation="a",
    )
    assert "hush" not in plan.read_text()
    monkeypatch.setattr("nccl_sweep.components.steps.sweep", lambda path, *_, **__: given.append(read_plan(path)))
    tasks.sweep(plan, tmp_path / "in", tmp_path / "out")
    assert given[0].config == parse_config(site.read_text(), "site")


def test_taking_them_out_and_putting_them_back_changes_nothing():
    config = parse_config(json.dumps(SITE), "site")
    public, values = split_secrets(config)
    assert (len(values), join_secrets(public, values), split_secrets(public)) == (10, config, (public, {}))


@pytest.mark.parametrize(
    "settings",
    [
        {"command": {"run": ["train", "--password", "hush hush", "--epochs", "three"]}},
        {"command": {"run": ["env", "A_TOKEN=a;hush", "train", "--api-key=a$hush"]}},
        {"command": {"run": "train --password \\\n  hush --token  hush"}},
        {"command": {"run": "curl -H 'Authorization: token hush' -H 'Authorization: Basic hush=' hub"}},
        {"command": {"run": f"pip install git+https://ghp_{'hush' * 9}@example.com/group/model"}},
        {"kubernetes": {"pod_patch": {"spec": {"containers": [SIDECAR | {"args": ["--token", "hush"]}]}}}},
    ],
)
def test_every_usual_way_to_write_one_in_a_command_is_seen(settings):
    config = parse_config(json.dumps(settings), "site")
    public, values = split_secrets(config)
    ((key, value),) = settings.items()
    origin = command_origin(config, "local", [f"{key}={json.dumps(value)}"], Path("out"), [])
    assert "hush" not in f"{public.model_dump_json()} {origin}"
    assert all("hush" in value for value in values.values())
    assert (join_secrets(public, values), split_secrets(public)) == (config, (public, {}))


def test_an_argument_that_kubernetes_fills_in_stays_as_it_is():
    sidecar = {"name": "side", "image": "a", "args": ["--token=$(TOKEN)", "--password", "$(PASSWORD)"]}
    config = parse_config(json.dumps({"kubernetes": {"pod_patch": {"spec": {"containers": [sidecar]}}}}), "site")
    assert split_secrets(config) == (config, {})


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("HUB", "hf_" + "a" * 30, True),
        ("LICENCE", "0123456789abcdef0123456789abcdef", True),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", False),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/var/run/token", False),
        ("LD_LIBRARY_PATH", "/opt/amazon/efa/lib:/usr/local/cuda/lib64", False),
        ("HTTPS_PROXY", "http://proxy:3128", False),
        ("OLDPWD", "/home/someone", False),
    ],
)
def test_what_counts_as_one(name, value, secret):
    assert is_secret(name, value) == secret


def test_variables_may_be_written_as_in_a_manifest(invoke):
    entries = "[{name: A, value: 1}, {name: B}, {name: C, valueFrom: {secretKeyRef: {name: hub, key: token}}}]"
    config = parse_config(f"{{env: {entries}, rank_env: [{entries}], kubernetes: {{env: {entries}}}}}", "f")
    assert config.env == config.rank_env[0] == config.kubernetes.env == {"A": "1", "B": "", "C": "${secret:hub/token}"}
    container = workers(list(yaml.safe_load_all(invoke("render", "tcp-job", "--set", f"env={entries}").stdout)))[0]
    assert yaml.safe_load(entries)[2] in container["spec"]["containers"][0]["env"]
    done = invoke("plan", "--set", f"env={entries}")
    assert done.returncode == 2 and "export it in the shell" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "env: [A=hush]",
        "env: A=hush",
        "env: {A=hush}",
        "env: {A:hush}",
        "env: {A=hush, A=hush}",
        "env: {A: [hush]}",
        'env: {A: "hush\\0"}',
        "env: {A: !hush }",
        "env: {A: !!int hush}",
        "env: {A: !!bool hush}",
        "env: [{name: A, vaule: hush}]",
        "env: [{name: A, value: hush, valueFrom: {}}]",
        "rank_env: {A: hush}",
        "HF_TOKEN=hush: 1",
        "kubernetes: [{env: {A: hush}}]",
        "kubernetes: {pod_patch: [{value: hush}]}",
        "kubernetes: {env_from: [hush]}",
        "kubernetes: {image: 'https://me:hush@registry/a b'}",
        "notify: {run_url: 'https://me:hush@ui'}",
        "command: train hush",
        "tuning: {variants: {v: hush}}",
        "nccl_tests: {mpirun_options: '-x A=hush -np 2'}",
        "cluster: {password: hush}",
    ],
)
def test_no_error_repeats_one(text):
    with pytest.raises(InputError) as refusal:
        parse_config(text, "f")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    "words",
    [
        ["--set", "env.A:hush"],
        ["--set", "env.A:hush="],
        ["--set", "env..A=hush"],
        ["--set", "env.A hush"],
        ["A_KEY=hush"],
        ["local", "env.A_KEY=hush"],
    ],
)
def test_nor_does_one_about_the_command_line(invoke, words):
    done = invoke("plan", *words)
    assert done.returncode == 2 and "hush" not in done.stderr
