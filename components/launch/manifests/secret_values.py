"""How credentials reach a pod: from a Secret, and never written in the pod or its ConfigMap."""

import re

from ...core.types.credentials import REFERENCE, carrier
from ...kube.kinds import Object


def from_secret(variable: str, secret: str, key: str) -> Object:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def bind_references(container: Object, own_secret: str) -> None:
    """Have Kubernetes fill in the references in a container's variables and arguments."""
    carriers: dict[str, Object] = {}

    def expansion(match: re.Match[str]) -> str:
        name = carrier(match[0])
        carriers[name] = from_secret(name, match[1] or own_secret, match[2])
        return f"$({name})"

    def bound(entry: Object) -> Object:
        match = REFERENCE.fullmatch(str(entry.get("value")))
        return from_secret(entry["name"], match[1] or own_secret, match[2]) if match else entry

    for key in ("command", "args"):
        if isinstance(container.get(key), list):
            container[key] = [
                REFERENCE.sub(expansion, word) if isinstance(word, str) else word for word in container[key]
            ]
    if carriers or container.get("env"):
        container["env"] = [*map(bound, container.get("env", [])), *carriers.values()]
