"""Patches of a pod template: the common ones, and merging them as kubectl's strategic merge does."""

import copy
from collections.abc import Mapping
from typing import Any

from ...kube.kinds import Object

CONTAINER = "sweep"
# Lists whose entries merge, and the field that identifies an entry. Any other list is replaced.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
}
# An entry of these has one source, such as `value` or `valueFrom`, so a new entry replaces the old one.
_REPLACED_WHOLE = ("env", "volumes", "volumeMounts")


def literal(text: str) -> str:
    """Escape text for a command or a variable, where Kubernetes expands `$(NAME)` and turns `$$` into `$`."""
    return text.replace("$", "$$") if "$(" in text or "$$" in text else text


def env_entries(variables: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": literal(value)} for name, value in variables.items()]


def in_container(fields: Object, **pod_fields: Any) -> Object:
    """A patch that sets `fields` in the main container, and `pod_fields` in the pod's spec."""
    return {"spec": {"containers": [{"name": CONTAINER, **fields}], **pod_fields}}


def requesting(amounts: Mapping[str, int | str]) -> Object:
    """A patch that requests resources. Devices and huge pages must have a limit equal to their request."""
    quantities = {name: str(amount) for name, amount in amounts.items()}
    return in_container({"resources": {"requests": quantities, "limits": quantities}}) if amounts else {}


def host_path(name: str, path: str, mount_path: str, read_only: bool = False) -> Object:
    mount = {"name": name, "mountPath": mount_path, "readOnly": read_only or None}
    return in_container({"volumeMounts": [mount]}, volumes=[{"name": name, "hostPath": {"path": path}}])


def patched(original: Object, *patches: Object) -> Object:
    """A copy with each patch applied in turn. None removes a key."""
    result = copy.deepcopy(original)
    for patch in patches:
        _merge(result, copy.deepcopy(patch))
    return result


def _merge(target: Object, patch: Object) -> None:
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            if not isinstance(target.get(key), dict):
                target[key] = {}
            _merge(target[key], value)
        elif key in _MERGE_KEYS and _is_entries(value) and _is_entries(target.get(key, [])):
            target[key] = _merged_entries(key, target.get(key, []), value)
        else:
            target[key] = value


def _is_entries(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _merged_entries(key: str, old: list[Object], new: list[Object]) -> list[Object]:
    entries = {str(entry.get(_MERGE_KEYS[key])): entry for entry in old}
    for entry in new:
        identity = str(entry.get(_MERGE_KEYS[key]))
        if key in _REPLACED_WHOLE or identity not in entries:
            entries[identity] = {}
        _merge(entries[identity], entry)
    return list(entries.values())
