"""Small patches of a pod template, from which fabrics and launchers build theirs."""

from collections.abc import Mapping
from typing import Any

from ...kube.kinds import Object

CONTAINER = "sweep"


def literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` in a command or a variable, and turns `$$` into `$`."""
    return text.replace("$", "$$") if "$(" in text or "$$" in text else text


def env_entries(variables: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": literal(value)} for name, value in variables.items()]


def in_container(fields: Object, **pod_fields: Any) -> Object:
    return {"spec": {"containers": [{"name": CONTAINER, **fields}], **pod_fields}}


def requesting(amounts: Mapping[str, int | str]) -> Object:
    """Devices and huge pages must have a limit equal to their request."""
    quantities = {name: str(amount) for name, amount in amounts.items()}
    return in_container({"resources": {"requests": quantities, "limits": quantities}}) if amounts else {}


def host_path(name: str, path: str, mount_path: str, read_only: bool = False) -> Object:
    mount = {"name": name, "mountPath": mount_path, "readOnly": read_only or None}
    return in_container({"volumeMounts": [mount]}, volumes=[{"name": name, "hostPath": {"path": path}}])
