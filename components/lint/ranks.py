"""Mistakes in how many ranks are started, and in how they find each other."""

import re
from collections.abc import Iterator

from ..core.types.formatting import parse_size
from ..readers.manifest import Field
from .jobs import OTHER, Job
from .problem import Problem, Severity
from .roles import Role, expand
from .starters import Starter, nccl_tests_options

# Signs that one Python process drives several GPUs, or starts more processes.
_SPAWNS = re.compile(
    r"spawn|multiprocessing|subprocess|os\.(system|exec|fork)|(?<!Distributed)DataParallel|lightning|launch|deepspeed"
    r"|torchrun|distributed\.run|\b(ray|jax|tensorflow|vllm|sglang|nemo)\b"
)
_NODE_RANK = re.compile(r"(?i)rank|hostname|index|ordinal|pod_?name|rdzv")
_LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0")
_LEAST_BANDWIDTH_BYTES = 16 << 20


def python_source(role: Role) -> tuple[Field, str | None] | None:
    """Where the role's Python program is started, and its text if the manifest holds it."""
    for command in reversed(role.commands):
        scripts = [word for word in command.words if word.endswith(".py")]
        if re.fullmatch(r"python[\d.]*", command.program) and "-c" in command.words[:-1]:
            return command.field, command.words[command.words.index("-c") + 1]
        if scripts and re.fullmatch(r"python[\d.]*|torchrun|mpirun|.*\.py", command.program):
            script = role.script(scripts[0])
            return (script, script.text) if script else (command.field, None)
    return None


def plain_python(job: Job) -> Iterator[Problem]:
    for role in job.workers:
        other_starter = job.mpi_launcher or role.torchrun or role.runs_the_sweep or _SPAWNS.search(role.text)
        if role.gpus < 2 or other_starter or not (found := python_source(role)):
            continue
        source = found[1]
        if source and _SPAWNS.search(source):
            continue
        idle = f"{(role.gpus - 1) * job.pods} of {role.gpus * job.pods} GPUs" if job.pods else "the other GPUs"
        message = f"Each pod has {role.gpus} GPUs and runs plain python, which is one rank, so {idle} are idle"
        unless = "." if source else ", unless the script starts the other ranks itself."
        yield Problem("gpus-idle", "fail" if source else "note", role.commands[0].field, message + unless)


def torchrun(job: Job) -> Iterator[Problem]:
    for role in job.workers:
        if (starter := role.torchrun) and not job.mpi_launcher:
            yield from _processes(job, role, starter)
            yield from _nodes(job, role, starter)


def _given(role: Role, starter: Starter, option: str) -> str | None:
    """torchrun reads each option from a PET_ variable too."""
    variable = "PET_" + option.upper().replace("-", "_")
    return starter.value(option) or (f"${variable}" if variable in role.settings else None)


def _processes(job: Job, role: Role, starter: Starter) -> Iterator[Problem]:
    by_operator = job.spec.get("nprocPerNode") or job.spec.get("trainer", "numProcPerNode")
    # Left to themselves these operators say `auto`, and torchrun alone starts one.
    default = by_operator.text if job.launcher in ("pytorchjob", "trainjob", "owned-pods", OTHER) else "1"
    count = role.number(_given(role, starter, "nproc-per-node") or default)
    if count and role.gpus and count != role.gpus:
        code = "gpus-idle" if count < role.gpus else "too-many-ranks"
        message = f"torchrun starts {count} rank{'s' * (count > 1)} in a pod that has {role.gpus} GPUs."
        yield Problem(code, "fail", starter.command.field, message, holding="nproc")


def _nodes(job: Job, role: Role, starter: Starter) -> Iterator[Problem]:
    if not job.pods or job.launcher in ("owned-pods", OTHER) or (job.launcher == "pods" and job.pods == 1):
        return
    field = starter.command.field
    by_operator = job.launcher in ("pytorchjob", "trainjob", "volcano")
    given = _given(role, starter, "nnodes") or ("" if by_operator else "1")
    count = 1 if starter.has("standalone") else role.number(given)
    if count and count != job.pods:
        # A job of one pod may be the master's half of a run whose other half is another object.
        status: Severity = "fail" if job.pods > 1 and count > 1 else "warn" if job.pods > 1 else "note"
        outcome = "waits for ever" if count > job.pods else "does not join them all"
        message = f"torchrun expects {count} node{'s' * (count > 1)} and the job has {job.pods}, so it {outcome}."
        yield Problem("node-count-mismatch", status, field, message, holding="nnodes")
    rank = _given(role, starter, "node-rank")
    static = (_given(role, starter, "rdzv-backend") or "static") == "static"
    fixed = role.number(rank) is not None or (rank is None and not by_operator)
    if static and fixed and count != 1 and (role.replicas or 0) > 1:
        message = f"All {role.replicas} pods give torchrun the node rank {role.number(rank) or 0}."
        yield Problem("node-rank-missing", "fail", field, message, holding="torchrun")


def node_rank(job: Job) -> Iterator[Problem]:
    for role in job.workers if job.launcher in ("statefulset", "job") and not job.mpi_launcher else ():
        if (role.replicas or 0) < 2 or role.torchrun or "MASTER_ADDR" not in role.settings:
            continue
        indexed = role.holder.get("completionMode").text == "Indexed"
        if job.launcher == "job" and not indexed:
            message = "The Job is not Indexed, so its pods have neither an index nor a name to find each other by."
            yield Problem("node-rank-missing", "fail", role.holder, message, fix="Set completionMode: Indexed.")
        elif not indexed and not _NODE_RANK.search(" ".join([role.text, *role.settings])):
            message = "The pods get MASTER_ADDR and no node rank, so the script must work it out from the host name."
            yield Problem("node-rank-missing", "note", role.container.get("env"), message)


def master_address(job: Job) -> Iterator[Problem]:
    for role in job.workers if job.several_pods and not job.mpi_launcher else ():
        setting = role.settings.get("MASTER_ADDR")
        option = role.torchrun and role.torchrun.value("master-addr")
        address = expand(option, role.settings) if option else setting and setting.value
        field = role.torchrun.command.field if role.torchrun and option else setting.field if setting else None
        if not address or field is None:
            continue
        host, has_master = address.split(".")[0], any(other.name == "Master" for other in job.roles)
        if job.launcher == "pytorchjob" and has_master and setting is role.env.get("MASTER_ADDR"):
            if host != f"{job.name}-master-0" and setting and setting.value == address:
                message = (
                    f"MASTER_ADDR is {address}, not the master. It does no harm only because the operator hides it."
                )
                yield Problem("master-address", "note", field, message, variable="MASTER_ADDR")
        elif (address in _LOOPBACK and role.replicas != 1) or _is_later_pod(job, host):
            message = f"The master's address is {address}, which is not where the other pods find rank 0."
            yield Problem("master-address", "fail", field, message, holding=address, variable="MASTER_ADDR")


def _is_later_pod(job: Job, host: str) -> bool:
    if job.launcher in ("pods", "owned-pods", OTHER) or not host.startswith(f"{job.name}-"):
        return False
    leaders = any(role.name.lower() in ("master", "leader") for role in job.roles)
    return bool(re.search(r"-[1-9]\d*$", host) or (leaders and "worker" in host.removeprefix(job.name)))


def mpirun(job: Job) -> Iterator[Problem]:
    launcher = job.mpi_launcher
    if not launcher or not (starter := launcher.mpirun) or launcher.runs_the_sweep:
        return
    field = starter.command.field
    if starter.has("oversubscribe"):
        message = "--oversubscribe lets mpirun start more ranks than there are slots, which hides a wrong count."
        yield Problem("oversubscribed", "note", field, message, holding="oversubscribe")
    hosts = starter.has("hostfile", "machinefile", "host", "H", "default-hostfile", "f")
    if job.launcher == "mpijob" and not hosts and not job.forwards_everything:
        message = "mpirun has no --hostfile, and Open MPI 5 ignores the variable by which the operator names it."
        yield Problem("hostfile-not-given", "note", field, message, holding="mpirun")
    if job.pods and (job.launcher.startswith("mpijob") or job.pods > 1):
        yield from _mpi_ranks(job, launcher, starter, job.pods)


def _mpi_ranks(job: Job, launcher: Role, starter: Starter, pods: int) -> Iterator[Problem]:
    field = starter.command.field
    slots = (job.spec.get("slotsPerWorker").number or 1) * pods if job.launcher.startswith("mpijob") else None
    mapped = re.match(r"ppr:(\d+):node", starter.value("map-by") or "")
    total, each = starter.value("n", "np", "c"), starter.value("N", "npernode", "ppn") or (mapped and mapped[1])
    ranks = launcher.number(total) if total else (launcher.number(each) or 0) * pods if each else slots
    gpus = sum(role.gpus * (role.replicas or 0) for role in job.workers)
    if not ranks or not gpus:
        return
    tests = nccl_tests_options(starter.program)
    options = tests[1] if tests else {}
    factors = [launcher.number(options.get(a) or options.get(b) or "1") for a, b in (("g", "ngpus"), ("t", "nthreads"))]
    if not (factors[0] and factors[1]):
        return
    used, holding = ranks * factors[0] * factors[1], f" {total}" if total else "mpirun"
    holding = next((text for flag in ("-np", "-n") if (text := flag + holding) in launcher.text), "mpirun")
    own_hosts = starter.has("oversubscribe", "host", "H") or "oversubscribe" in (starter.value("map-by") or "").lower()
    if used > gpus:
        yield Problem("too-many-ranks", "fail", field, f"mpirun's ranks need {used} GPUs of {gpus}.", holding)
    elif slots and ranks > slots and not own_hosts and starter.value("hostfile") in (None, "/etc/mpi/hostfile"):
        message = f"mpirun asks for {ranks} ranks and the hostfile has {slots} slots, so it refuses to start."
        yield Problem("too-many-ranks", "fail", field, message, holding, "Set slotsPerWorker to the GPUs in a pod.")
    elif used < gpus:
        # One process for each pod is also how a script that starts its own ranks is run.
        certain = bool(tests) or ranks != pods
        message = f"mpirun starts {ranks} ranks, which use {used} of the {gpus} GPUs that are requested"
        unless = "." if certain else ", unless each starts more itself."
        yield Problem("gpus-idle", "fail" if certain else "note", field, message + unless, holding)


def message_sizes(job: Job) -> Iterator[Problem]:
    for role in job.roles:
        for command in role.commands:
            tests = nccl_tests_options(command.words)
            largest = tests and (tests[1].get("e") or tests[1].get("maxbytes"))
            if largest and (size_bytes := size_or_none(largest)) and size_bytes < _LEAST_BANDWIDTH_BYTES:
                message = f"The largest size is {largest}, at which the time is latency and says little of bandwidth."
                yield Problem("no-bandwidth-measured", "note", command.field, message, holding="_perf")
        field, source = python_source(role) or (role.spec, None)
        tensors = re.findall(r"torch\.(?:ones|zeros|empty|full|rand\w*|tensor)\(([^,)]{0,80})[,)]", source or "")
        if tensors and set(tensors) == {"1"} and not re.search(r"\bnn\b|backward", source or ""):
            message = "The script sends a tensor of one element, which shows that ranks connect and no bandwidth."
            yield Problem("no-bandwidth-measured", "note", field, message, holding="(1")


def size_or_none(text: str) -> int | None:
    try:
        return parse_size(text)
    except ValueError:
        return None


CHECKS = (plain_python, torchrun, node_rank, master_address, mpirun, message_sizes)
