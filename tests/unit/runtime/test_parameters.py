import shlex

import pytest

from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.runtime.parameters import PIPELINE_PARAMETERS, rerun_command
from nccl_sweep.components.runtime.pod import parameter_config
from nccl_sweep.pipelines.launching import to_parameters


def _config(**params):
    return parameter_config({"config": "tcp-job", **params}, "workers")


def test_an_empty_form_is_the_configuration():
    config, preset = _config(**dict.fromkeys(PIPELINE_PARAMETERS["sweep"][1:], " ")), load_config("tcp-job")
    assert (config.sweep, config.nodes, config.cluster) == (preset.sweep, preset.nodes, preset.cluster)
    assert config.kubernetes.namespace == "workers"


def test_an_image_from_the_form_is_not_given_privilege():
    assert _config().kubernetes.preflight_privileged is None
    assert _config(worker_image="registry.example/any:1").kubernetes.preflight_privileged is False


def test_every_field_reaches_its_key():
    config = _config(
        cluster="Zürich 🚀", namespace="gpu", nodes="4-16", node_selector="pool=a3, nvidia.com/gpu.present=true",
        worker_image="registry.example/train:1", collectives="all_reduce, alltoall", algorithms="default,Ring",
        protocols="default,ll", min_bytes="1K", max_bytes="2G", history="s3://bucket/nccl",
    )  # fmt: skip
    settings, sweep = config.kubernetes, config.sweep
    assert (config.cluster, config.nodes.min, config.nodes.max, config.history.url) == (
        "Zürich 🚀",
        4,
        16,
        "s3://bucket/nccl",
    )
    assert (settings.namespace, settings.image) == ("gpu", "registry.example/train:1")
    assert settings.node_selector == {"pool": "a3", "nvidia.com/gpu.present": "true"}
    assert (sweep.collectives, sweep.algorithms, sweep.protocols) == (
        ["all_reduce", "alltoall"],
        ["default", "ring"],
        ["default", "ll"],
    )
    assert (sweep.min_bytes, sweep.max_bytes) == (1 << 10, 2 << 30)


@pytest.mark.parametrize("name", ["no", "007", "a: b", "{command: {run: x}}", 'x"\ncommand: y', "it's #1"])
def test_a_value_is_text_and_never_yaml(name):
    config = _config(cluster=name)
    assert (config.cluster, config.command) == (name, None)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("nodes", "some", "a range such as 4-16"),
        ("nodes", "16-4", "swap them"),
        ("node_selector", "pool", "label=value"),
        ("algorithms", "rign", "choose from default, ring"),
        ("max_bytes", "lots", "is not a size"),
        ("namespace", "My ProcessGroup", "is not a namespace"),
        ("fail_on", "sometimes", "choose from fail, warn, never"),
        ("cluster", "{{workflow.uid}}", "would replace {{"),
        ("cluster", "$(HOME)", "would replace $("),
        ("cluster", "x" * 5000, "is over 700 bytes"),
    ],
)
def test_a_bad_value_names_its_field_and_the_remedy(field, value, words):
    with pytest.raises(InputError) as refused:
        _config(**{field: value})
    assert str(refused.value).startswith(f"parameter {field}:")
    assert words in str(refused.value)


def test_the_command_to_rerun_gives_the_same_form():
    params = {"config": "tcp-job", "cluster": "it's; rm x", "nodes": "4", "history": "", "fail_on": "fail"}
    words = shlex.split(rerun_command(params, "argo", "sweep", "argo", "nccl-sweep"))
    params = [words[index + 1] for index, word in enumerate(words) if word == "--param"]
    assert to_parameters("sweep", words[2], params) == {"config": "tcp-job", "cluster": "it's; rm x", "nodes": "4"}
