"""Mistakes that keep an object from being accepted, or its pods from starting."""

import re
from collections.abc import Callable, Iterator

from ..readers.manifest import Field
from .jobs import OTHER, Job
from .problem import Problem
from .roles import Role

PLACEHOLDER = re.compile(r"\$|<.*>|\{\{|\s")
_TRAINJOB_RESERVED = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")


def _invalid(field: Field, message: str, fix: str) -> Problem:
    return Problem("invalid-spec", "fail", field, message, fix=fix)


def api_version(job: Job) -> Iterator[Problem]:
    if job.launcher == "mpijob-v1alpha2":
        version = job.source.get("apiVersion")
        message = f"MPIJob {version.text} was removed from the MPI operator in 2021, and no current CRD serves it."
        yield Problem("retired-api", "warn", version, message)


def repeated_keys(job: Job) -> Iterator[Problem]:
    for key, line in job.source.origin.document.repeated:
        yield Problem("key-repeated", "note", job.source, f"{key} is given twice, and only the last counts.", line=line)


def name_length(job: Job) -> Iterator[Problem]:
    def last(role: Role) -> int:
        return max((role.replicas or 1) - 1, 0)

    suffixes: dict[str, Callable[[Role], str]] = {
        "statefulset": lambda role: "-0123456789",  # the revision's hash goes into a label with the name
        "job": lambda role: f"-{last(role)}" if role.holder.get("completionMode").text == "Indexed" else "",
        "jobset": lambda role: f"-{role.name}-0-{last(role)}-abcde",
        "trainjob": lambda role: f"-{role.name}-0-{last(role)}-abcde",
        "pytorchjob": lambda role: f"-worker-{last(role)}",
        "mpijob": lambda role: f"-worker-{last(role)}",
    }
    if job.launcher in suffixes and len(job.name) > (
        most := 63 - max(len(suffixes[job.launcher](r)) for r in job.roles)
    ):
        message = f"The name has {len(job.name)} characters, and with what is added for the pods only {most} fit."
        yield Problem("name-too-long", "fail", job.source.get("metadata", "name"), message)


def operator_contract(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        names = [container.get("name").text for container in role.spec.get("containers").each()]
        policy = role.spec.get("restartPolicy")
        if not names and job.launcher != "trainjob":
            yield _invalid(role.spec, f"{role.name} has no containers.", "Check the indentation under `spec`.")
        elif job.launcher == "pytorchjob" and "pytorch" not in names:
            yield _invalid(role.container, "A PyTorchJob needs a container named pytorch.", "Name it pytorch.")
        if job.launcher == "pytorchjob" and role.name == "Master" and role.replicas not in (1, None):
            yield _invalid(role.holder.get("replicas"), "Master must have one replica.", "Put the others under Worker.")
        if job.launcher == "statefulset" and policy.text not in ("", "Always"):
            yield _invalid(policy, f"A StatefulSet refuses restartPolicy: {policy.text}.", "Use an Indexed Job.")
        if job.launcher == "job" and policy.text in ("", "Always"):
            yield _invalid(policy, "A Job refuses restartPolicy: Always, the default.", "Set restartPolicy: Never.")
    if job.launcher == "pytorchjob" and isinstance((processes := job.spec.get("nprocPerNode")).value, int):
        yield _invalid(processes, "nprocPerNode must be a string.", "Put the number in quotes.")
    for entry in job.spec.get("trainer", "env").each():
        if (name := entry.get("name").text) in _TRAINJOB_RESERVED:
            yield _invalid(entry, f"The trainer sets {name} itself, and refuses yours.", "Remove it.")


def containers(job: Job) -> Iterator[Problem]:
    lists = [
        job.spec.get("volumeClaimTemplates"),
        *(p.get("templates") for p in job.spec.get("volumeClaimPolicies").each()),
    ]
    claims = [claim.get("metadata", "name").text for templates in lists for claim in templates.each()]
    for role in job.roles:
        volumes = {*claims, *(volume.get("name").text for volume in role.spec.get("volumes").each())}
        for container in role.containers:
            yield from _image(container.get("image"))
            yield from _resources(container.get("resources") or container.get("resourcesPerNode"))
            for entry in container.get("env").each():
                if not isinstance(entry.get("value").value, str | None):
                    name = entry.get("name").text
                    yield _invalid(entry.get("value"), f"The value of {name} is not a string.", "Put it in quotes.")
            for mount in container.get("volumeMounts").each():
                # Operators add volumes of their own, and a TrainJob's patches may.
                if (name := mount.get("name").text) not in volumes and job.launcher not in ("trainjob", OTHER):
                    yield _invalid(mount, f"The volume {name} is mounted and not declared.", "Add it to `volumes`.")


def _image(image: Field) -> Iterator[Problem]:
    if PLACEHOLDER.search(image.text):
        message = f"Kubernetes substitutes nothing in the image {image.text}, so it cannot be pulled."
        yield Problem("image-placeholder", "warn", image, message)
    if image.text and with_tag(image.text).endswith(":latest"):
        message = f"The image {with_tag(image.text)} can change, so nodes and runs may differ."
        yield Problem("image-unpinned", "note", image, message)


def with_tag(image: str) -> str:
    return image if re.search(r"[:@$]", image.rpartition("/")[2]) else f"{image}:latest"


def _resources(resources: Field) -> Iterator[Problem]:
    requests, limits = resources.get("requests").entries(), resources.get("limits").entries()
    for name, request in requests.items():
        limit = resources.get("limits", name)
        if "/" in name and "kubernetes.io/" not in name and request and (not limit or limit.number != request.number):
            yield _invalid(request, f"The request for {name} has no equal limit.", "Give the same number as a limit.")
    asked = requests | limits
    for name in asked:
        if name.startswith("hugepages-") and not {"cpu", "memory"} & set(asked):
            yield _invalid(asked[name], "Huge pages need a CPU or memory request beside them.", "Request memory too.")


CHECKS = (api_version, repeated_keys, name_length, operator_contract, containers)
