"""The Kubernetes objects of a launch, and their YAML."""

import base64
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import yaml

from ...core.protocol.job_spec import JobSpec
from ...core.protocol.membership import SECRET_VARIABLE
from ...kube.kinds import CONFIG_MAP, NETWORK_POLICY, SECRET, Object
from ...kube.nodes import tolerations
from ...model.config import Config
from ...model.config.credentials import split_secrets
from ...model.errors import InputError
from ...model.plan import Plan
from .bundle import node_files
from .claims import claim_objects
from .launchers import LAUNCHERS
from .launchers.base import worker_labels
from .placement import hardware_of, named, together
from .queues import pod_groups
from .spec import Launch

RENDERED_SECRET = "nccl-sweep-env"
_EXAMPLE_NODES = 2  # for `nodes: all`, with no cluster to count


def render(config: Config, namespace: str | None = None) -> list[Object]:
    """What a sweep would create, under a fixed name and on whichever selected nodes are free.

    The configuration's secrets are left to the Secret that `site_secrets` makes.
    """
    config, _ = split_secrets(config, RENDERED_SECRET)
    if config.launcher not in LAUNCHERS:
        raise InputError(f"launcher: {config.launcher} has no Kubernetes objects; choose from {', '.join(LAUNCHERS)}")
    launch = example_launch(config, "nccl-sweep", namespace or config.kubernetes.namespace)
    plan = Plan(run_id=launch.run_id, started_at=datetime.now(UTC), config=config)
    objects = sweep_objects(launch, plan.job_spec(min_nodes=launch.minimum))
    # The Secret has a new value each time, and the output may be applied again.
    return [obj | {"immutable": False} if obj["kind"] == SECRET.name else obj for obj in objects]


def site_secrets(config: Config, name: str, namespaces: Sequence[str | None]) -> list[Object]:
    """A Secret with the configuration's secrets, in each namespace, for objects that the user applies."""
    _, values = split_secrets(config, name)
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    places = [{"namespace": namespace} if namespace else {} for namespace in namespaces]
    return [SECRET.make({"name": name, **place}, data=data) for place in places if data]


def example_launch(config: Config, name: str, namespace: str | None) -> Launch:
    """A launch from the configuration alone, without asking a cluster."""
    settings, names = config.kubernetes, config.kubernetes.node_names
    launch = Launch(
        config=config,
        run_id=name,
        name=name,
        namespace=namespace,
        size=config.nodes.max or max(config.nodes.min, len(names) or _EXAMPLE_NODES),
        minimum=config.nodes.min,
        hardware=hardware_of([], config),
        tolerations=tolerations(config),
        priority_class=settings.priority_class,
    )
    return replace(launch, affinity=together(launch, settings.group_by) | (named(names) if names else {}))


def sweep_objects(launch: Launch, job_spec: JobSpec) -> list[Object]:
    launcher = LAUNCHERS[launch.config.launcher]
    code = code_map(launch, job_spec, launcher.scripts)
    before = [code, launch_secret(launch), *[_network_policy(launch)] * launch.settings.network_policy]
    return [*before, *claim_objects(launch), *pod_groups(launch), *launcher.objects(launch)]


def _network_policy(launch: Launch) -> Object:
    """NCCL chooses its own ports, so all are open between the launch's pods."""
    own = [{"podSelector": {"matchLabels": launch.own_labels}}]
    dns = [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")]
    spec = {
        "podSelector": {"matchLabels": worker_labels(launch)},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": own}],
        "egress": [{"to": own}, {"ports": dns}],
    }
    return NETWORK_POLICY.make(launch.metadata(), spec=spec)


def code_map(launch: Launch, job_spec: JobSpec, scripts: Mapping[str, str]) -> Object:
    """The ConfigMap that brings the node code and the job spec to the pods."""
    binary = {name: base64.b64encode(data).decode() for name, data in node_files(job_spec).items()}
    text = {"data": dict(scripts)} if scripts else {}
    # Kubelets do not watch an immutable ConfigMap, which spares the API server a watch for each node.
    return CONFIG_MAP.make(launch.metadata(), immutable=True, binaryData=binary, **text)


def launch_secret(launch: Launch) -> Object:
    """The configuration's secrets, and the one with which the agents prove that they belong to this launch."""
    values = {SECRET_VARIABLE: secrets.token_hex(), **split_secrets(launch.config)[1]}
    return SECRET.make(launch.metadata(), immutable=True, stringData=values)


def without_code(obj: Object) -> Object:
    """The object with the node code, the job spec and a Secret's values left empty."""
    return obj | {key: dict.fromkeys(obj[key], "") for key in ("binaryData", "stringData") if key in obj}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def to_yaml(objects: list[Object]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
