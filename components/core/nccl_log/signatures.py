"""What NCCL, libfabric and torch print when they fail, what it means and what to do. Causes are model-labelled."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

# cause:      ends the job, and the fault is where it was printed
# link:       ends the job, and the fault may be at either end or between them; fallout if a cause came first
# survivable: NCCL goes on without the device or the plugin
# fallout:    what the other ranks print once one has failed
# vague:      says that NCCL failed, and not why
# notice:     a warning that no other row explains
Role = Literal["cause", "link", "survivable", "fallout", "vague", "notice"]


@dataclass(frozen=True, kw_only=True)
class Signature:
    code: str
    role: Role = "cause"
    # A line matches if it holds one of these texts, and then that text's regular expression is found in it.
    # Plain texts are searched for first because that is a hundred times faster.
    marks: dict[str, str]
    meaning: str
    fix: str


def _completion(status: int) -> dict[str, str]:
    """`error 12` up to NCCL 2.19, then `status=12`, then `status=IBV_WC_RETRY_EXC_ERR(12)`."""
    return {"Got completion": rf"\b(error |status=(\w+\()?){status}\b"}


_VERBS_ALLOCATION = r"ibv_(reg_mr\w*|create_cq|create_qp)\b"

# A line belongs to the first row that matches it.
SIGNATURES = (
    Signature(
        code="rdma-device-inaccessible",
        role="survivable",
        marks={"ibv_": r"ibv_open_device failed", "Unable to open device": r"NET/|device \w*(mlx|rdma|bnxt|ib)"},
        meaning="An RDMA device is listed in sysfs but cannot be opened",
        fix="Give the container /dev/infiniband: request the RDMA resource, or mount it in a privileged pod.",
    ),
    Signature(
        code="memlock-limit",
        marks={
            # Before 2.12 NCCL gave no reason, and the limit was nearly always it.
            "ibv_": rf"{_VERBS_ALLOCATION}(.*Cannot allocate memory| failed\s*$)",
            "Failure to post internal receive buffers": "",
        },
        meaning="The network could not pin memory, so the locked-memory limit is probably too low",
        fix="Add the IPC_LOCK capability, or raise the limit (ulimit -l unlimited, LimitMEMLOCK for the runtime).",
    ),
    Signature(
        code="rdma-registration-failed",
        marks={"ibv_": r"ibv_reg_(mr\w*|dmabuf_mr) failed with error (Bad address|Invalid argument)"},
        meaning="The NIC refused to register a buffer, which usually means that GPUDirect is broken",
        fix="Load the nvidia-peermem that matches the driver, or use DMA-BUF. NCCL_NET_GDR_LEVEL=0 confirms it.",
    ),
    Signature(
        code="rdma-retry-exceeded",
        role="link",
        marks={**_completion(12), "IBV_WC_RETRY_EXC_ERR": ""},
        meaning="An RDMA peer did not answer, and the retries ran out",
        fix="Check both ports and the path between them; on RoCE also NCCL_IB_GID_INDEX and the routes.",
    ),
    Signature(
        code="pcie-acs",
        marks={**_completion(4), "IBV_WC_LOC_PROT_ERR": "Got completion"},
        meaning="The NIC was denied access to memory (local protection error), usually by PCIe ACS or the IOMMU",
        fix="Turn off ACS on the PCIe switches, and pass the IOMMU through. NCCL_NET_GDR_LEVEL=0 confirms it.",
    ),
    Signature(
        code="rdma-flushed",
        role="fallout",
        marks={**_completion(5), "IBV_WC_WR_FLUSH_ERR": "Got completion"},
        meaning="Work was flushed from a queue pair that had already failed",
        fix="Look for the first completion error on this rank or its peer.",
    ),
    Signature(
        code="rdma-completion-error",
        role="link",
        marks={"Got completion": r"with (error |status=(\w+\()?)[1-9]"},
        meaning="An RDMA operation ended in an error",
        fix="Look up the status in ibv_wc_status, and check the ports' error counters and the peer's log.",
    ),
    Signature(
        code="rdma-connect-failed",
        role="link",
        marks={"ibv_": r"ibv_modify_qp failed(?!.*retrying)"},
        meaning="A queue pair could not be connected to its peer",
        fix="If rails cannot reach each other set NCCL_CROSS_NIC=0; on RoCE use a GID of the pod's own network.",
    ),
    Signature(
        code="rdma-port-error",
        role="survivable",
        marks={"NET/IB": r"(?i)async .*event ?:.*(port error|catastrophic)"},
        meaning="An RDMA port went down or its adapter failed while the job ran",
        fix="Check the port's link_downed counter, its cable and its transceiver.",
    ),
    Signature(
        code="net-plugin-missing",
        marks={"Error: network ": r"Error: network .*not found", "Failed to initialize any NET plugin": ""},
        meaning="NCCL_NET names a network that did not load",
        fix="Put the plugin on LD_LIBRARY_PATH and check NCCL_NET_PLUGIN, or unset NCCL_NET.",
    ),
    Signature(
        code="efa-provider-missing",
        role="survivable",
        marks={"NET/OFI": r"fi_getinfo\(\) call failed|No eligible providers|Unable to find a protocol that worked"},
        meaning="The libfabric plugin found no provider, so there is no usable EFA device",
        fix="Request vpc.amazonaws.com/efa, and check that `fi_info -p efa` answers in the container.",
    ),
    Signature(
        code="efa-registration-failed",
        marks={"NET/OFI": r"Unable to register memory.*RC: -22\b"},
        meaning="EFA refused to register GPU memory",
        fix="Update the EFA installer on the node and in the image.",
    ),
    Signature(
        code="efa-fork-unsafe",
        marks={
            "to work safely when fork": "",
            # The plugin's "Setting RDMAV_FORK_SAFE" and a shell's echo of the variable are harmless.
            "RDMAV_FORK_SAFE": r"fork\(\)|(^|[:\])]|\dZ)\s*RDMAV_FORK_SAFE\s*$",
        },
        meaning="libfabric aborted a process that called fork()",
        fix="Update libfabric and aws-ofi-nccl, or set FI_EFA_FORK_SAFE=1. Do not set RDMAV_FORK_SAFE.",
    ),
    Signature(
        code="efa-peer-unreachable",
        role="link",
        marks={"Unresponsive receiver": "", "Unreachable remote": ""},
        meaning="An EFA peer did not answer",
        fix="Keep the job in one subnet, and let the security group allow all traffic to and from itself.",
    ),
    Signature(
        code="tcpxo-daemon-failed",
        marks={"Failed to create dmabuf importer context": ""},
        meaning="The TCPXO daemon cannot import GPU memory",
        fix="Give the sidecar /dev/dmabuf_import_helper, in the devices.gke.io/container.tcpxo-daemon annotation.",
    ),
    Signature(
        code="setting-forbidden",
        marks={"mismatch enforced": ""},
        meaning="GKE's configuration checker forbids the value of an NCCL setting",
        fix="Give the setting the value that the line expects; nccl-env-profile.sh has them all.",
    ),
    Signature(
        code="setting-invalid",
        marks={" when parsing ": r"Unrecognized (element|prefix) token"},
        meaning="NCCL_ALGO or NCCL_PROTO holds a word that this NCCL does not know",
        fix="Correct the word that the line quotes. Names have no underscores or spaces.",
    ),
    Signature(
        code="shm-too-small",
        marks={
            # From 2.12 to 2.21 the reason is left out.
            "/dev/shm/nccl-": r"No space left on device|failed to extend|while creating .*\(size \d+\)\s*$",
            "posix_fallocate": "No space left on device",
        },
        meaning="/dev/shm is too small for NCCL's buffers",
        fix="Mount an emptyDir with medium: Memory at /dev/shm, of 1Gi or more (docker: --shm-size=1g).",
    ),
    Signature(
        code="bad-socket-interface",
        marks={"interface found": r"no socket interface found|NET/Socket ?: no interface", "with family 0": ""},
        meaning="NCCL found no interface to start on, so NCCL_SOCKET_IFNAME probably matches none",
        fix="Name an interface that is up in the container. If only `family 0` is shown, also compare NCCL versions.",
    ),
    Signature(
        code="duplicate-gpu",
        marks={"Duplicate GPU detected": "", "Multiple Ranks are using the same GPU": ""},
        meaning="Two ranks use the same GPU",
        fix="Start no more ranks on a node than it has GPUs, and choose each one's device by its local rank.",
    ),
    Signature(
        code="driver-too-old",
        marks={"CUDA driver version is insufficient": "", "NVIDIA driver on your system is too old": ""},
        meaning="The image's CUDA needs a newer driver than the node has",
        fix="Update the driver, or use an image built for an older CUDA.",
    ),
    Signature(
        code="fabric-manager",
        marks={"system not yet initialized": "", "Failed to bind NVLink SHARP": ""},
        meaning="Fabric Manager is not running, or was restarted without a reset of the GPUs",
        fix="Stop nvidia-fabricmanager, reset the GPUs and start it again. Its version must be the driver's.",
    ),
    Signature(
        code="unsupported-algorithm",
        marks={"algorithm/protocol available": r"[Nn]o algorithm/protocol"},
        meaning="NCCL_ALGO or NCCL_PROTO leaves a collective with nothing to run",
        fix="Unset it, or limit it to a collective that has the algorithm, as in NCCL_ALGO=allreduce:tree.",
    ),
    Signature(
        code="collective-mismatch",
        marks={"collective mismatch error": "", "Mismatched collective detected": "", "message truncated : rec": ""},
        meaning="Ranks differ in their NCCL settings, or in the arguments of a collective",
        fix="Give every rank the same NCCL_ variables, and the same collectives with the same sizes in one order.",
    ),
    Signature(
        code="nccl-version-mismatch",
        marks={"Mismatched NCCL version detected": ""},
        meaning="Ranks have loaded different versions of NCCL",
        fix="Use one image on every node, pinned by digest, and the same LD_LIBRARY_PATH.",
    ),
    Signature(
        code="gpu-hardware-error",
        marks={" encountered": r"uncorrectable ECC error", "uncorrectable NVLink error": ""},
        meaning="CUDA reported an uncorrectable memory or NVLink error",
        fix="Run `nccl-sweep preflight` on the node, and look for an Xid in its kernel log.",
    ),
    Signature(
        code="cuda-error",
        marks={
            " encountered": r"an illegal (memory access|instruction) was",
            "unspecified launch failure": "",
            "device-side assert triggered": "",
        },
        meaning="A CUDA kernel crashed",
        fix="Rerun with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it stays with one GPU, look for an Xid.",
    ),
    Signature(
        code="out-of-memory",
        marks={"out of memory": r"CUDA out of memory|(?i:cuda) (error:|failure).{0,40}out of memory"},
        meaning="A GPU ran out of memory",
        fix="Use smaller buffers or batches, and check that no other process holds the GPU.",
    ),
    Signature(
        code="peer-exited",
        role="fallout",
        marks={"Connection closed by remote peer": "", "Invalid receiver queue pair number": ""},
        meaning="A peer closed its connection, because it had exited",
        fix="Read the end of that peer's log. If it just stops, look for an out-of-memory kill or an eviction.",
    ),
    Signature(
        code="socket-connect-failed",
        role="link",
        marks={
            "onnect to ": r"(socket\w+Connect|Net ?|WARN):? [Cc]onnect to \S+ (failed|returned)(?!.*retrying)",
            "Connect: exceeded ": "socket",
        },
        meaning="A rank could not reach the address that its peer gave",
        fix="Set NCCL_SOCKET_IFNAME to an interface that all nodes share, and check firewalls and network policies.",
    ),
    Signature(
        code="watchdog-timeout",
        role="fallout",
        marks={"Watchdog caught collective operation timeout": ""},
        meaning="A rank timed out in a collective, waiting for another",
        fix="Find the rank that did not time out, or did so in another collective, and read its log.",
    ),
    Signature(
        code="nccl-error",
        role="vague",
        marks={"NCCL error": r"NCCL error( in)?:|NCCL error \d", "Test NCCL failure": ""},
        meaning="NCCL returned an error, and no line of the log says why",
        fix="Rerun with NCCL_DEBUG=INFO, and give the logs of all ranks.",
    ),
    Signature(
        code="nccl-warning",
        role="notice",
        marks={"NCCL WARN ": ""},
        meaning="NCCL printed a warning that is not in the table of signatures",
        fix="Read the line. Many warnings are harmless in a job that ran.",
    ),
)

BY_CODE = {signature.code: signature for signature in SIGNATURES}
MARKS = list(dict.fromkeys(mark for signature in SIGNATURES for mark in signature.marks))
_RULES = [(mark, re.compile(pattern), row) for row in SIGNATURES for mark, pattern in row.marks.items()]
# A sweep asks for these on purpose.
REFUSALS = ("unsupported-algorithm", "setting-forbidden")

# Progress bars and torn output make lines of megabytes. NCCL's own are at most 2 KiB.
_REACH_BEFORE, _REACH_AFTER = 400, 2100


def lines_with(mark: str, text: str) -> Iterator[tuple[int, int, str]]:
    """Each line of `text` that holds `mark`: where the line starts, where the mark is in it, and the line."""
    at = text.find(mark)
    while at >= 0:
        start = text.rfind("\n", max(at - _REACH_BEFORE, 0), at) + 1 or max(at - _REACH_BEFORE, 0)
        end = text.find("\n", at, at + _REACH_AFTER)
        end = end if end >= 0 else at + _REACH_AFTER
        yield start, at - start, text[start:end]
        at = text.find(mark, end)


def find_signatures(text: str, marks: Collection[str] = MARKS) -> Iterator[tuple[int, str, Signature]]:
    """Each line of `text` that has a signature, in order, with the offset at which it starts."""
    lines = {start: line for mark in marks for start, _, line in lines_with(mark, text)}
    rules = [rule for rule in _RULES if rule[0] in marks]
    for start, line in sorted(lines.items()):
        for mark, pattern, signature in rules:
            if mark in line and pattern.search(line):
                yield start, line, signature
                break


def signature_code(text: str) -> str | None:
    """The code that best explains a failure whose messages are `text`.

    A fault outranks a refused setting, so that a real failure is never passed off as `unsupported`.
    """
    roles = ("cause", "link", "refusal", "fallout", "survivable")
    ranked = [
        (roles.index("refusal" if signature.code in REFUSALS else signature.role), start, signature.code)
        for start, _, signature in find_signatures(text)
        if signature.role in roles
    ]
    return min(ranked)[2] if ranked else None
