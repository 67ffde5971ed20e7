"""Merging a patch into a pod template, as kubectl's strategic merge does for the fields that a pod has."""

import copy
from typing import Any

from ...kube.kinds import Object

# Lists whose entries merge, and the field that tells one entry from another. Any other list is replaced.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
}
# An entry of these has one source, such as `value` or `valueFrom`, so a new one takes the place of the old.
_REPLACED_WHOLE = ("env", "volumes", "volumeMounts")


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
