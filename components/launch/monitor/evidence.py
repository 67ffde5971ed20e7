"""What is kept of a launch once its objects are gone. No secret is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...core.nccl_log.scanner import quote
from ...core.protocol.frames import MARK
from ...core.types.findings import Evidence
from ...core.types.software import communication_settings
from ...kube.api import Api, ApiError
from ...kube.kinds import POD, Object
from ...model.config import Config
from ...model.config.credentials import split_secrets
from ..manifests.render import to_yaml, without_code
from .pod_state import TAIL_LINES, Pod, PodState

_HIDDEN = "(hidden)"
_MAX_PODS = 5
_SHORTEST_SECRET = 6  # to hide every `1` would leave nothing to read


def objects_evidence(objects: Sequence[Object], config: Config) -> Evidence:
    """Plain pods differ only in their rank, so the first few stand for all."""
    pods = [obj for obj in objects if obj["kind"] == POD.name]
    kept = [obj for obj in objects if obj["kind"] != POD.name] + pods[:2]
    theirs = set(_site_words(config))
    return Evidence(name="Kubernetes objects", text=to_yaml([_masked(without_code(obj), theirs) for obj in kept]))


def _site_words(config: Config) -> list[str]:
    """Whatever the site wrote in the places where people put credentials."""
    settings = config.kubernetes
    variables = {**settings.env, **config.env}
    harmless = communication_settings(variables)
    words = [value for name, value in variables.items() if name not in harmless]
    words += [*settings.annotations.values(), *split_secrets(config)[1].values()]
    for patch in (settings.pod_patch, settings.preflight_pod_patch, {"volumes": settings.volumes}):
        words += _free_text(patch, False)
    return words


def _free_text(value: Any, inside: bool) -> list[str]:
    if isinstance(value, dict):
        keys = ("value", "annotations", "command", "args", "options", "volumeAttributes")
        return [word for key, item in value.items() for word in _free_text(item, inside or key in keys)]
    if isinstance(value, list):
        return [word for item in value for word in _free_text(item, inside)]
    return [value] if inside and isinstance(value, str) else []


def _masked(value: Any, words: set[str], key: str = "") -> Any:
    if isinstance(value, dict):
        if "value" in value and communication_settings({str(value.get("name")): ""}):
            return value
        return {name: _masked(item, words, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, words, key) for item in value]
    if isinstance(value, str) and (key == "value" or len(value) >= _SHORTEST_SECRET):
        return _HIDDEN if value in words or value.replace("$$", "$") in words else value
    return value


def pod_evidence(api: Api, state: PodState, pods: Sequence[Pod]) -> list[Evidence]:
    """The warnings, and the last lines of `pods`."""
    config = state.launch.config
    texts = [("Kubernetes events", None, list(state.events))] + [
        (f"Last lines of pod {pod.name}", pod.node, _last_lines(api, pod)) for pod in pods[:_MAX_PODS]
    ]
    return [
        Evidence(name=name, node=node, text="\n".join(quote(_scrubbed(line, config)) for line in lines))
        for name, node, lines in texts
        if lines
    ]


def _last_lines(api: Api, pod: Pod) -> list[str]:
    lines = list(pod.last_lines)
    if not pod.gone and not (pod.failure and pod.failure.code == "node-lost"):
        with suppress(ApiError):
            lines = list(api.log(pod.name, pod.failed_container or pod.container, tailLines=5 * TAIL_LINES)) or lines
    # The kubelet's excerpt may begin in the middle of a frame.
    return [line for line in lines if MARK not in line and (" " in line or len(line) < 200)][-TAIL_LINES:]


def _scrubbed(text: str, config: Config) -> str:
    for word in sorted(_site_words(config), key=len, reverse=True):
        if len(word) >= _SHORTEST_SECRET:
            text = text.replace(word, _HIDDEN)
    return text
