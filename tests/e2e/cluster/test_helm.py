"""The chart, with the real Helm and the real Argo controller."""

import json
import subprocess
from contextlib import nullcontext

import pytest
import yaml

from nccl_sweep.components.core.types.credentials import is_secret
from nccl_sweep.components.model.loading import parse_config, preset_names
from nccl_sweep.pipelines.compiling import compiled_files, installation
from tests.conftest import ROOT
from tests.support.cluster.argo import ARGO
from tests.support.cluster.crds import any_fields
from tests.support.waiting import wait_until


@pytest.fixture
def helm(cluster, lab, tmp_path):
    def run(*arguments, namespace="argo", **values):
        (tmp_path / "values.json").write_text(json.dumps(values))
        chart = [ROOT / "chart", "-f", tmp_path / "values.json"] * bool(values)
        command = ["helm", "--kubeconfig", cluster.kubeconfig, "-n", namespace, *arguments, *chart]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def comparable(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    objects = {
        (o["kind"], o["metadata"]["name"]): o for document in documents for o in document.get("items", [document])
    }
    for obj in objects.values():
        obj["metadata"].setdefault("labels", {})
        obj["rules"] = sorted(map(json.dumps, obj.get("rules", [])))
        obj["data"] = [parse_config(text, "config") for text in obj.get("data", {}).values()]
    return objects


@pytest.mark.parametrize(
    ("preset", "config"),
    [
        ("tcp-job", {"history": {"url": "s3://bucket/runs", "secret": "keys"}}),
        ("efa-mpijob", {"cluster": "prod", "notify": {"label_nodes": True, "secret": "chat"}}),
        (
            "tcp-job",
            {
                "history": {"volume_claim": "runs"},
                "kubernetes": {"namespace": "theirs", "gang_scheduler": "volcano", "network_policy": True},
                "steps": {"labels": {"a": "b"}, "node_selector": {"c": "d"}, "tolerations": [{"key": "e"}]},
                "qualify": {"enabled": True},
            },
        ),
    ],
)
def test_it_gives_what_compile_gives(helm, preset, config):
    qualify = config.get("qualify", {"enabled": False})
    overrides = [
        f"{section}.{key}={json.dumps(value)}"
        for section, own in config.items()
        if isinstance(own, dict)
        for key, value in own.items()
    ]
    overrides += [f"cluster={config['cluster']}"] if "cluster" in config else []
    site = installation(preset, overrides, name="a", engine="argo", image="steps:1", namespace="argo", deadline_s=21600)
    files = compiled_files(site, "0 2 * * *", "*/5 * * * *")
    wanted = [
        text for name, text in files.items() if "kustom" not in name and (qualify["enabled"] or "qualify" not in name)
    ]
    rendered = helm("template", "a", image="steps:1", preset=preset, config=config, qualify=qualify)
    assert comparable(rendered) == comparable("---\n".join(wanted))


def test_kubectl_takes_a_compiled_folder_with_the_schedule_last(cluster, lab, invoke, tmp_path):
    assert invoke("compile", "--engine=argo", "--name=a", "--cron=0 2 * * *", "--out", tmp_path).returncode == 0
    kinds = [obj["kind"] for obj in yaml.load_all(cluster.kubectl("kustomize", tmp_path), yaml.CSafeLoader)]
    assert (kinds[0], *kinds[-2:]) == ("Namespace", "WorkflowTemplate", "CronWorkflow")


def test_it_refuses_what_compile_keeps_out_of_the_config_map(helm):
    values = {
        **dict.fromkeys(["HF_TOKEN", "hf_token", "WANDB_KEY", "DB_PASS", "SENTRY_DSN", "SLACK_WEBHOOK"], "abcd"),
        **dict.fromkeys(["TOKENIZERS_MODE", "NCCL_IB_PKEY", "HF_TOKEN_FILE", "PASSAGE"], "abcd"),
        "PROXY": "http://me:abcd@proxy",
        "MIRROR": "http://proxy:80/a@b",
        "MODEL": "hf_" + "a" * 30,
        "SEED": "a1" * 16,
        "USE_AUTH": "true",
        "A_TOKEN": "${secret:own/token}",
    }
    for name, value in values.items():
        for env in ({name: value}, [{"name": name, "value": value}]):
            with pytest.raises(AssertionError, match="a secret would") if is_secret(name, value) else nullcontext():
                helm("template", "a", image="steps:1", config={"env": env})
    by_reference = [{"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "own", "key": "token"}}}]
    assert "secretKeyRef" in helm("template", "a", image="steps:1", config={"env": by_reference})


def test_every_preset_is_taken_and_a_folder_as_history_is_not(helm):
    for preset in set(preset_names()) - {"local"}:
        assert "WorkflowTemplate" in helm("template", "a", image="steps:1", preset=preset)
    for url in ("/runs", "file:///runs"):
        with pytest.raises(AssertionError, match="would be lost"):
            helm("template", "a", image="steps:1", config={"history": {"url": url}})


def test_two_releases_from_install_to_a_scheduled_report_and_away_again(site, helm, cluster, define, make_namespace):
    define(any_fields("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules"))
    site.argo.start()
    site.secret("nccl-sweep-notify", site.server.secret)
    steps, workers = site.argo.namespace, make_namespace("restricted")
    cluster.kubectl("label", "--overwrite", "namespace", steps, "pod-security.kubernetes.io/enforce=restricted")
    before = {name: cluster.objects(name) for name in (steps, workers)}
    config = {
        "nodes": 2,
        "locate": "never",
        "sweep": {"depth": "quick", "backend": "gloo", "min_bytes": "1M", "max_bytes": 1 << 20},
        "floors": [{"size_bytes": "1M", "min_busbw_gb_per_s": 5000}],
        "kubernetes": {"image": cluster.images.worker, "namespace": workers, "network_policy": True},
    }
    values = {"namespace": steps, "image": site.image, "preset": "tcp-job", "config": config}
    helm("install", "first", schedule="* * * * *", **values)
    helm("install", "second", namespace=steps, image=site.image, monitoring={"enabled": True})
    (run,) = wait_until(site.argo.runs, "the scheduled start")
    helm("upgrade", "first", schedule="0 3 1 1 *", **values)

    assert cluster.api.get(ARGO, "CronWorkflow", "first", steps)["spec"]["schedules"] == ["0 3 1 1 *"]
    assert run.wait().exit_codes()["gate"] == 1, run.describe()
    assert "below-floor" in site.artifact(run, "report") and "runAsNonRoot" in site.artifact(run, "evidence")
    (message,) = site.server.messages()
    assert message.startswith("New on tcp: fail. below-floor") and "--installation first" in message
    assert "below-floor" in str(cluster.api.get("v1", "ConfigMap", "first-alerts", steps)["data"])

    helm("uninstall", "first", namespace=steps)
    assert {"WorkflowTemplate/second", "PrometheusRule/second-monitoring"} <= set(cluster.objects(steps))
    helm("uninstall", "second", namespace=steps)
    for name, theirs in before.items():
        assert (cluster.leftovers(name, theirs), cluster.objects(name)) == ([], theirs)
    assert not any(f"-{steps}-" in line for line in cluster.kubectl("get", "clusterroles", "-o", "name").split())
    wait_until(lambda: not cluster.api.get("v1", "Namespace", "nccl-sweep-second"), "the workers' namespace to go")
