"""Mistakes in the variables that a job gives its ranks."""

import re
from collections.abc import Iterator

from ..core.hardware.fabrics import FABRICS
from ..core.hardware.selection import parse_selection
from ..core.types.software import communication_settings
from ..preflight.variables import judge_variables
from .jobs import Job
from .problem import Problem, Severity
from .roles import SEARCH_PATHS, Role, Setting

_SHELL_VARIABLE = re.compile(r"(?<!\$)\$\{?([A-Z_][A-Z0-9_]{2,})")
_FOR_RANKS = ("NCCL_", "TORCH_NCCL_", "FI_", "OFI_NCCL_", "UCX_")
# These may well differ from one pod to the next.
_PER_POD = re.compile(r"NCCL_(DEBUG\w*|HOSTID|IB_HCA|IB_GID_INDEX|SOCKET_IFNAME|\w*_FILE)")
_INSIDE_A_NODE = ("NCCL_SHM_DISABLE", "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL")
_MUST_AGREE = ("NCCL_ALGO", "NCCL_PROTO", "NCCL_NET", "NCCL_IB_DISABLE", "NCCL_BUFFSIZE")


def _problem(code: str, status: Severity, setting: Setting, message: str, fix: str | None = None) -> Problem:
    return Problem(code, status, setting.field, message, holding=setting.name, fix=fix, variable=setting.name)


def _known(job: Job, role: Role) -> dict[str, str]:
    """Only such values are ever shown, since other variables may be secrets."""
    settings = job.rank_settings(role).values()
    return communication_settings({one.name: one.value for one in settings if one.value is not None})


def values(job: Job) -> Iterator[Problem]:
    for role in job.workers:
        settings, known = job.rank_settings(role), _known(job, role)
        fabric = job.fabric if job.several_pods else "tcp"
        for finding in judge_variables(known, fabric):
            inside = finding.code == "setting-harmful" and finding.device in _INSIDE_A_NODE
            if inside and role.gpus == 1:
                continue
            unknown_name = "unless a plugin does" in finding.message and "Did you mean" not in (finding.fix or "")
            unsure = unknown_name or (inside and (not role.gpus or finding.device == "NCCL_SHM_DISABLE"))
            status: Severity = "fail" if finding.status == "fail" else "note" if unsure else "warn"
            yield _problem(finding.code, status, settings[finding.device or ""], finding.message, finding.fix)
        for name in ("NCCL_ALGO", "NCCL_PROTO"):
            if known.get(name) and name not in FABRICS[job.fabric].prescribed:
                message = f"{name}={known[name]} overrides NCCL's choice at every size, which skews some of them."
                yield _problem("algorithm-pinned", "note", settings[name], message)
        if job.fabric == "efa" and "NCCL_MIN_NCHANNELS" in known:
            message = "NCCL_MIN_NCHANNELS is set, and on EFA the plugin's own choice of channels is better."
            yield _problem("setting-harmful", "note", settings["NCCL_MIN_NCHANNELS"], message, "Remove it.")


def env_entries(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        for container in role.containers:
            earlier: dict[str, str] = {}
            for entry in container.get("env").each():
                name, text = entry.get("name").text, entry.get("value").text
                setting = Setting(name, text, entry)
                refers_back = f"$({name})" in text
                # Operators append their own entries to a live pod's.
                if earlier.get(name, text) != text and not refers_back and job.launcher != "owned-pods":
                    message = f"{name} is given twice, and the later hides the earlier."
                    yield Problem("env-repeated", "note", entry, message)
                defined = name in earlier or container.get("envFrom")
                if name in _SHELL_VARIABLE.findall(text) or (refers_back and not defined):
                    message = f"${name} in the value of {name} stays literal text, and replaces any that the image has."
                    yield _problem(
                        "env-not-expanded", "warn" if _breaks_path(role, setting) else "note", setting, message
                    )
                elif _SHELL_VARIABLE.search(text) and (name in SEARCH_PATHS or name.startswith(_FOR_RANKS)):
                    message = f"The value of {name} holds a shell variable, which stays literal text."
                    yield _problem("env-not-expanded", "note" if name in SEARCH_PATHS else "warn", setting, message)
                earlier[name] = text


def _breaks_path(role: Role, setting: Setting) -> bool:
    """Whether the container's own command can no longer be found."""
    program = next((command.words[0] for command in role.commands if command.words), "/")
    folders = set((setting.value or "").split(":"))
    return setting.name == "PATH" and "/" not in program and not folders & {"/bin", "/usr/bin"}


def forwarding(job: Job) -> Iterator[Problem]:
    launcher = job.mpi_launcher
    if not launcher or not launcher.mpirun or launcher.runs_the_sweep or job.forwards_everything or job.pods == 1:
        return
    for worker in job.workers:
        given = {*job.rank_settings(worker), *launcher.mpirun.forwarded()}
        for role, why in ((launcher, "mpirun has no -x for"), (worker, "ranks that start through ssh do not see")):
            lost = [
                setting
                for name, setting in role.settings.items()
                if (name.startswith(_FOR_RANKS) or (name == "LD_LIBRARY_PATH" and role is launcher))
                and name not in given
            ]
            if lost:
                names = ", ".join(setting.name for setting in lost)
                message = f"{role.name} sets {names}, which {why}, so the ranks run without."
                tunes = any(one.name.startswith(_FOR_RANKS) and "DEBUG" not in one.name for one in lost)
                yield Problem(
                    "env-not-forwarded", "warn" if tunes else "note", lost[0].field, message, holding=lost[0].name
                )


def agreement(job: Job) -> Iterator[Problem]:
    first, *others = job.workers
    ours, expected = job.rank_settings(first), _known(job, first)
    for role in others:
        theirs, known = job.rank_settings(role), _known(job, role)
        for name in sorted(expected.keys() | known.keys()):
            unknown = any(name in side and side[name].value is None for side in (ours, theirs))
            a, b = expected.get(name, "unset"), known.get(name, "unset")
            if unknown or a.lower() == b.lower() or not name.startswith("NCCL_"):
                continue
            setting = theirs.get(name) or ours[name]
            seen, both_set = f"{name} is {a} in {first.name} and {b} in {role.name}", name in ours and name in theirs
            if name == "NCCL_SOCKET_IFNAME" and not (both_set and _overlap(a, b)):
                # Hosts may have different names for one network; pods do not.
                status: Severity = "fail" if both_set and not role.host_network else "warn"
                message = f"{seen}. Each rank advertises its own, so start-up hangs unless they route to each other."
                yield _problem("socket-interface-differs", status, setting, message)
            elif not _PER_POD.fullmatch(name):
                status = "fail" if both_set and name in _MUST_AGREE else "warn"
                yield _problem("settings-differ", status, setting, f"{seen}, and ranks that disagree can hang.")


def _overlap(a: str, b: str) -> bool:
    one, other = (parse_selection("NCCL_SOCKET_IFNAME", value) for value in (a, b))
    names = [name for name, _ in one.entries + other.entries]
    return any(one.selects(name) and other.selects(name) for name in ("eth0", *names))


def interfaces(job: Job) -> Iterator[Problem]:
    for role in job.workers:
        value = _known(job, role).get("NCCL_SOCKET_IFNAME", "")
        elsewhere = role.spec.get("resourceClaims") or "networking.gke.io/interfaces" in role.annotations
        if not re.fullmatch(r"=?[\w,.-]{2,}", value) or role.host_network or elsewhere or not role.spec:
            continue
        selection, setting = parse_selection("NCCL_SOCKET_IFNAME", value), job.rank_settings(role)["NCCL_SOCKET_IFNAME"]
        names = ["eth0", *(interface for _, interface in role.networks)]
        if selection.selects("lo") and not any(map(selection.selects, names)):
            if job.several_pods:
                message = f"NCCL_SOCKET_IFNAME={value} is the loopback interface, which other pods cannot reach."
                yield _problem("interface-not-in-pod", "fail", setting, message)
        elif not any(map(selection.selects, names)):
            message = (
                f"NCCL_SOCKET_IFNAME={value} matches none of the pod's interfaces ({', '.join(names)}), unless the "
                "cluster adds more by itself."
            )
            yield _problem("interface-not-in-pod", "note", setting, message)


CHECKS = (values, env_entries, forwarding, agreement, interfaces)
