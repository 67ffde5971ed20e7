"""One kind of pod in a job: its main container, its resources, its settings and what it runs."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from ..core.types.software import communication_settings
from ..readers.manifest import Field, whole_number
from .shell import Command, commands_of
from .starters import Starter, find_mpirun, find_torchrun

NETWORKS_ANNOTATION = "k8s.v1.cni.cncf.io/networks"
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
RDMA_RESOURCE = re.compile(r"rdma|hostdev|mlnx|mellanox|infiniband|roce|sriov|[/_-]ib(?![a-z])|hca", re.IGNORECASE)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|\((\w+)\)|(\w+))")


@dataclass(frozen=True)
class Setting:
    name: str
    value: str | None  # None where it is only known at run time: from a Secret, a field or a shell
    field: Field


@dataclass(frozen=True, eq=False)
class Role:
    name: str
    replicas: int | None
    template: Field  # has the pod's metadata and spec
    holder: Field  # the replica spec or the Job spec around the template
    referenced: dict[str, Field]  # the file's ConfigMaps by name, and its resource claims by claim/NAME
    trainer: Field | None = None  # a TrainJob's, which overrides the runtime's main container

    @property
    def spec(self) -> Field:
        return self.template.get("spec")

    @property
    def containers(self) -> list[Field]:
        found = self.spec.get("initContainers").each() + self.spec.get("containers").each()
        return [*found, self.trainer] if self.trainer else found

    @cached_property
    def container(self) -> Field:
        """The one that holds the GPUs."""
        regular = [one for one in self.spec.get("containers").each() if not _is_daemon(one)]
        with_gpus = [one for one in regular if _gpus(_resources(one.get("resources")))]
        named = [one for one in regular if one.get("name").text in ("pytorch", "node")]
        return (with_gpus or named or regular or [self.spec.get("containers")])[0]

    @property
    def image(self) -> Field:
        return (self.trainer and self.trainer.get("image")) or self.container.get("image")

    @cached_property
    def resources(self) -> dict[str, Field]:
        return _resources((self.trainer and self.trainer.get("resourcesPerNode")) or self.container.get("resources"))

    @property
    def gpus(self) -> int:
        return _gpus(self.resources) or sum(map(self._claimed_gpus, self.container.get("resources", "claims").each()))

    @property
    def has_gpus(self) -> bool:
        """Also where their number is a placeholder."""
        return bool(self.gpus) or any(count.number is None for name, count in self.resources.items() if "/gpu" in name)

    def _claimed_gpus(self, used: Field) -> int:
        claims = {claim.get("name").text: claim for claim in self.spec.get("resourceClaims").each()}
        claim = claims.get(used.get("name").text, used)
        name = (claim.get("resourceClaimTemplateName") or claim.get("resourceClaimName")).text
        spec = self.referenced.get(f"claim/{name}", used).get("spec")
        requests = [one.get("exactly") or one for one in (spec.get("spec") or spec).get("devices", "requests").each()]
        gpus = [one for one in requests if one.get("deviceClassName").text.startswith("gpu.")]
        if any(one.get("allocationMode").text == "All" for one in gpus):
            return 0  # not known
        return sum(one.get("count").number or 1 for one in gpus)

    @property
    def rdma_resources(self) -> dict[str, Field]:
        return {name: count for name, count in self.resources.items() if RDMA_RESOURCE.search(name) and count.number}

    @property
    def annotations(self) -> dict[str, Field]:
        return self.template.get("metadata", "annotations").entries()

    @property
    def networks(self) -> list[tuple[str, str]]:
        """Each entry of the Multus annotation: the network, and the interface that it becomes."""
        text = self.template.get("metadata", "annotations", NETWORKS_ANNOTATION).text
        try:
            pairs = [
                ("/".join(filter(None, (item.get("namespace"), item["name"]))), str(item.get("interface", "")))
                for item in json.loads(text)
            ]
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):  # the short form: a, b@eth1
            pairs = [item.strip().partition("@")[::2] for item in text.split(",") if item.strip()]
        return [(name, interface or f"net{number}") for number, (name, interface) in enumerate(pairs, 1)]

    @property
    def host_network(self) -> bool:
        return self.spec.get("hostNetwork").value is True

    @property
    def privileged(self) -> bool:
        return self.container.get("securityContext", "privileged").value is True

    @property
    def capabilities(self) -> list[str]:
        added = self.container.get("securityContext", "capabilities", "add").each()
        return [capability.text.removeprefix("CAP_") for capability in added]

    @cached_property
    def mounts(self) -> dict[str, Field]:
        """The main container's volumes, by where they are mounted."""
        volumes = {volume.get("name").text: volume for volume in self.spec.get("volumes").each()}
        return {
            mount.get("mountPath").text.rstrip("/"): volumes[mount.get("name").text]
            for mount in self.container.get("volumeMounts").each()
            if mount.get("name").text in volumes
        }

    @property
    def daemon(self) -> Field | None:
        """GKE's receive daemon, for TCPXO or for the older TCPX."""
        return next(filter(_is_daemon, self.containers), None)

    @property
    def tcpxo_daemon(self) -> Field | None:
        return self.daemon if self.daemon and re.search(r"tcpxo|rxdm_container", str(self.daemon.value)) else None

    @cached_property
    def commands(self) -> list[Command]:
        overridden = self.trainer and (self.trainer.get("command") or self.trainer.get("args"))
        read: set[str] = set()

        def unread_script(path: str) -> Field | None:
            """Scripts may call each other without end."""
            name = PurePosixPath(path).name
            script = None if name in read else self.script(name)
            read.add(name)
            return script

        return commands_of(self.trainer if self.trainer and overridden else self.container, unread_script)

    @cached_property
    def mpirun(self) -> Starter | None:
        return find_mpirun(self.commands)

    @cached_property
    def torchrun(self) -> Starter | None:
        return find_torchrun(self.commands)

    @cached_property
    def text(self) -> str:
        """All that its commands say."""
        return "\n".join(" ".join([*map("=".join, c.variables.items()), *c.words]) for c in self.commands)

    @property
    def runs_the_sweep(self) -> bool:
        """Our own agent starts a rank for each GPU, and gives the ranks their settings."""
        return "node.zip" in self.text

    def script(self, path: str) -> Field | None:
        """By its name alone, since init containers often copy a script away from where it is mounted."""
        mounted = [volume.get("configMap", "name").text for volume in self.spec.get("volumes").each()]
        found = (
            self.referenced[name].get("data", PurePosixPath(path).name) for name in mounted if name in self.referenced
        )
        return next(filter(None, found), None)

    @cached_property
    def env(self) -> dict[str, Setting]:
        """As Kubernetes gives it to the main container."""
        found = {}
        for source in self.container.get("envFrom").each():
            if config_map := self.referenced.get(source.get("configMapRef", "name").text):
                for key, value in config_map.get("data").entries().items():
                    name = source.get("prefix").text + key
                    found[name] = Setting(name, value.text, value)
        for entry in self.container.get("env").each() + (self.trainer.get("env").each() if self.trainer else []):
            name = entry.get("name").text
            found[name] = Setting(name, self._value(entry, found), entry)
        return found

    def _value(self, entry: Field, earlier: dict[str, Setting]) -> str | None:
        if source := entry.get("valueFrom"):
            config_map = self.referenced.get(source.get("configMapKeyRef", "name").text)
            return config_map.get("data", source.get("configMapKeyRef", "key").text).text if config_map else None
        text = entry.get("value").text
        return expand_setting(entry.get("name").text, text, earlier) if "$(" in text else text

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """The environment once its script has run."""
        found = dict(self.env)
        for command in self.commands:
            for name, value in command.variables.items():
                found[name] = Setting(name, expand_setting(name, value, found), command.field)
            for name in command.words[1:] if command.program == "unset" else ():
                found.pop(name, None)
        return found

    def number(self, text: str | None) -> int | None:
        return whole_number(expand(text or "", self.settings))


def expand(text: str, settings: dict[str, Setting]) -> str | None:
    """None if it depends on anything that the manifest does not give."""
    values = {match[0]: settings.get(match[match.lastindex or 0]) for match in _VARIABLE.finditer(text)}
    if sum(len(one.value or "") for one in values.values() if one) * text.count("$") > 1 << 16:
        return None
    expanded = _VARIABLE.sub(lambda m: one.value if (one := values[m[0]]) and one.value is not None else "$", text)
    return None if "$" in expanded or "`" in expanded else expanded


def expand_setting(name: str, text: str, settings: dict[str, Setting]) -> str | None:
    """A value that is shown or copied takes nothing from one that may be a secret."""
    if is_public(name):
        settings = {word: settings[word] for word in re.findall(r"\w+", text) if word in settings and is_public(word)}
    return expand(text, settings)


def is_public(name: str) -> bool:
    return name in SEARCH_PATHS or bool(communication_settings({name: ""}))


def _is_daemon(container: Field) -> bool:
    return "tcpgpudmarxd" in container.get("image").text or container.get("name").text == "tcpxo-daemon"


def _resources(resources: Field) -> dict[str, Field]:
    return resources.get("requests").entries() | resources.get("limits").entries()


def _gpus(resources: dict[str, Field]) -> int:
    return sum(count.number or 0 for name, count in resources.items() if name.endswith("/gpu"))
