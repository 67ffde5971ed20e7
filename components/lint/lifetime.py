"""Mistakes in how a job's pods start, find each other and end."""

import re
from collections.abc import Iterator

from ..readers.manifest import Field, whole_number
from .jobs import KUBEFLOW, OTHER, Job, name_of
from .problem import Problem, Severity
from .ranks import python_source
from .roles import Role
from .shell import SHELLS, Command

_LONG_SLEEP_S = 300
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WORK = re.compile(r"^(\S*/)?(torchrun|mpirun|mpiexec|deepspeed|python[\d.]* \S+\.py|\w+_perf)\b")


def headless_service(job: Job) -> Iterator[Problem]:
    if job.launcher not in ("statefulset", "job", "pods") or not job.several_pods:
        return
    services = {name_of(one): one for one in job.objects if one.get("kind").text == "Service"}
    for role in job.workers:
        wanted = job.spec.get("serviceName") if job.launcher == "statefulset" else role.spec.get("subdomain")
        if not wanted:
            continue
        if not (service := services.get(wanted.text)):
            message = f"No headless Service {wanted.text} is in the file; without one the pods' names do not resolve."
            yield Problem("headless-service", "note", wanted, message)
        elif service.get("spec", "clusterIP").text != "None":
            message = f"The Service {wanted.text} is not headless, so it gives the pods no names of their own."
            yield Problem("headless-service", "fail", service.get("spec", "clusterIP"), message)
        elif not _selects(service, job, role):
            message = f"The selector of the Service {wanted.text} does not match the labels of {role.name}'s pods."
            yield Problem("headless-service", "fail", service.get("spec", "selector"), message)


def _selects(service: Field, job: Job, role: Role) -> bool:
    labels = {name: value.text for name, value in role.template.get("metadata", "labels").entries().items()}
    if job.launcher == "job":
        labels |= dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), job.name)
    selector = service.get("spec", "selector").entries()
    # Controllers label each pod with its index and name.
    return all(
        labels.get(key) == value.text or key.endswith(("-index", "/pod-name")) for key, value in selector.items()
    )


def host_network(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        if not role.host_network or not job.several_pods:
            continue
        field = role.spec.get("hostNetwork")
        if role.spec.get("dnsPolicy").text in ("", "ClusterFirst") and not job.launcher.startswith("mpijob"):
            message = "With hostNetwork the pod uses the node's resolver, which does not know the other pods' names."
            yield Problem("host-network-dns", "fail" if job.launcher == "pytorchjob" else "note", field, message)
        by_default = job.launcher == "mpijob" and role is not job.mpi_launcher and not role.commands
        everything = " ".join(other.text for other in job.roles)
        if (by_default or re.search(r"sshd|service ssh", role.text)) and not re.search(r"-p ?\d|Port", everything):
            message = "sshd runs on the host's network, where port 22 is the node's, unless the image moves it."
            yield Problem("ssh-port-clash", "note", field, message)


def start_order(job: Job) -> Iterator[Problem]:
    launcher = job.mpi_launcher
    waits = launcher and (launcher.spec.get("initContainers") or re.search(r"\bsleep\b|wait", launcher.text))
    if job.launcher == "mpijob" and job.spec.get("launcherCreationPolicy").text != "WaitForWorkersReady" and not waits:
        message = "The launcher starts with the workers, and mpirun fails if they take longer than it waits."
        yield Problem("launcher-starts-early", "note", job.spec.get("launcherCreationPolicy"), message)
    if job.launcher == "statefulset" and job.several_pods and job.spec.get("podManagementPolicy").text != "Parallel":
        probed = job.roles[0].container.get("readinessProbe")
        outcome = "deadlocks if readiness waits for the other ranks" if probed else "serialises the image pulls"
        message = f"Each pod is created only once the one before is ready, which {outcome}."
        yield Problem("ordered-start", "warn" if probed else "note", job.spec.get("podManagementPolicy"), message)


def restarts(job: Job) -> Iterator[Problem]:
    limited = any(part.get(key) for part in (job.policy, job.spec) for key in ("backoffLimit", "activeDeadlineSeconds"))
    for role in job.roles:
        in_pod = role.spec.get("restartPolicy")
        if job.launcher in KUBEFLOW:
            retried = job.launcher == "pytorchjob" or (job.launcher == "mpijob" and role is job.mpi_launcher)
            policy = role.holder.get("restartPolicy").text or ("OnFailure" if retried else "Never")
            if in_pod and in_pod.text != policy:
                message = (
                    f"restartPolicy: {in_pod.text} is in the {role.name}'s pod template, where the operator "
                    f"overwrites it with {policy}."
                )
                yield Problem("restart-policy-ignored", "note", in_pod, message)
            if job.launcher == "pytorchjob" and policy in ("OnFailure", "Always") and not limited:
                message = f"restartPolicy is {policy} with no backoffLimit or deadline, so a crash never fails the job."
                yield Problem("restarts-forever", "note", role.holder.get("restartPolicy"), message)
        elif job.launcher == "pods" and in_pod.text in ("", "Always") and not _serves_mpi(job, role):
            message = "The pod's restartPolicy is Always, the default, so it never succeeds or fails."
            status: Severity = "note" if _only_waits(job, role) else "warn"
            yield Problem("restarts-forever", status, in_pod, message, fix="Set restartPolicy: Never.")


def deadline(job: Job) -> Iterator[Problem]:
    places = [job.policy, job.spec, *(part for role in job.roles for part in (role.holder, role.spec))]
    cannot_tell = job.launcher in ("statefulset", "owned-pods", "volcano", "trainjob", OTHER)
    if not cannot_tell and not any(place.get("activeDeadlineSeconds") for place in places):
        message = "There is no deadline, so a collective that hangs holds the GPUs until someone deletes the job."
        yield Problem("no-deadline", "note", job.policy or job.spec, message)


def _serves_mpi(job: Job, role: Role) -> bool:
    """Such a pod is meant to wait, for mpirun to start ranks in it."""
    return job.mpi_launcher not in (None, role)


def _only_waits(job: Job, role: Role) -> bool:
    """Also a pod that stays up for `kubectl exec`, or whose command the manifest does not show."""
    return _serves_mpi(job, role) or not role.commands or any(map(_stays_up, role.commands[-3:]))


def _stays_up(command: Command) -> bool:
    serves = command.program == "sshd" and any(word.startswith("-D") for word in command.words)
    return serves or command.program == "done" or (_sleep_s(command) or 0) >= _LONG_SLEEP_S


def endless_commands(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        if _serves_mpi(job, role) or role.runs_the_sweep or job.launcher in ("owned-pods", OTHER):
            continue
        commands = [command for command in role.commands if command.program not in ("wait", "done", "fi", "}")]
        seconds = _sleep_s(commands[-1]) if commands else None
        if seconds and seconds >= (_LONG_SLEEP_S if job.workers[0].gpus else _SECONDS["d"]):
            yield _sleeper(job, commands, seconds)
        field, source = python_source(role) or (role.spec, None)
        if (sleep := re.search(r"\bsleep\((\d{1,9})\)", source or "")) and int(sleep[1]) >= _LONG_SLEEP_S:
            message = f"The script sleeps for {sleep[1]} s, and holds its GPUs meanwhile."
            yield Problem("holds-gpus", "note", field, message, holding=sleep[0])


def _sleep_s(command: Command) -> float | None:
    if command.program == "tail" and "/dev/null" in command.words:
        return float("inf")
    if command.program != "sleep" or len(command.words) < 2:
        return None
    time = command.words[1]
    unit = time[-1:] if time[-1:] in _SECONDS else ""
    return float("inf") if time.startswith("inf") else (whole_number(time.removesuffix(unit)) or 0) * _SECONDS[unit]


def _sleeper(job: Job, commands: list[Command], seconds: float) -> Problem:
    last = commands[-1]
    text = " ".join(last.words)
    # A StatefulSet restarts whatever exits, so there a sleep after success is the least bad ending.
    excused = last.after == "||" or (last.after == "&&" and job.launcher == "statefulset")
    if seconds < _SECONDS["d"] or excused:
        return Problem("holds-gpus", "note", last.field, f"`{text}` holds the GPUs after the work has ended.", text)
    if not any(_WORK.search(" ".join(command.words[:3])) for command in commands if command.program not in SHELLS):
        message = f"The container ends in `{text}`, and holds its GPUs until you delete it."
        return Problem("never-ends", "note", last.field, message, holding=text)
    message = f"`{text}` discards the exit status of what ran before, and holds the GPUs for ever."
    return Problem("never-ends", "note" if job.launcher == "statefulset" else "warn", last.field, message, holding=text)


def leftovers(job: Job) -> Iterator[Problem]:
    if job.launcher.startswith("mpijob"):
        policy = job.spec.get("cleanPodPolicy") or job.policy.get("cleanPodPolicy")
        if policy.text in ("", "None") and not job.policy.get("ttlSecondsAfterFinished"):
            message = "cleanPodPolicy is None, so the workers hold their GPUs until the MPIJob is deleted."
            yield Problem("holds-gpus", "note", policy, message, fix="Set cleanPodPolicy: Running.")
    for role in job.roles:
        daemon = role.daemon
        must_end = job.launcher not in ("statefulset", "owned-pods", OTHER) and not _serves_mpi(job, role)
        # Before native sidecars, jobs made the daemon watch for a file that the main container writes.
        if (
            daemon
            and must_end
            and "containers" in daemon.path[-2:]
            and not re.search(r"kill|semaphore", str(daemon.value))
        ):
            message = "The GPUDirect daemon is a regular container that never exits, so the pod never completes."
            yield Problem("sidecar-never-ends", "note" if _only_waits(job, role) else "warn", daemon, message)


CHECKS = (headless_service, host_network, start_order, restarts, deadline, endless_commands, leftovers)
