"""Log lines of our own making, in the formats of NCCL's, libfabric's and torch's sources."""

from nccl_sweep.components.core.nccl_log.diagnosis import diagnose
from nccl_sweep.components.core.nccl_log.scanner import scan_lines

COMPLETION = "NET/IB : Got completion from peer 192.0.2.2<40111> with"
EXAMPLES = {
    "harmless-warning": ['NCCL WARN Missing "iommu=pt" from kernel command line'],
    "too-many-open-files": ["Call to accept failed : Too many open files"],
    "too-many-threads": ["Thread creation failed: Resource temporarily unavailable"],
    "rdma-device-inaccessible": ["Call to ibv_open_device failed", "NET/IB : Unable to open device mlx5_3"],
    "memlock-limit": [
        "Call to ibv_reg_mr failed",
        "Call to ibv_reg_mr failed with error Cannot allocate memory",
        "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory",
        "Call to ibv_create_cq failed with error Cannot allocate memory",
        "Call to ibv_create_qp failed with error Cannot allocate memory",
        "Failure to post internal receive buffers",
    ],
    "rdma-registration-failed": ["Call to ibv_reg_mr_iova2 failed with error Bad address"],
    "rdma-retry-exceeded": [
        "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
        f"{COMPLETION} status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_1",
        f"{COMPLETION} status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 hca mlx5_1",
    ],
    "pcie-acs": [
        f"{COMPLETION} error 4, opcode 0, len 0, vendor err 81 (Send)",
        f"{COMPLETION} status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0) vendor_err=81 hca mlx5_1",
    ],
    "rdma-flushed": [f"{COMPLETION} status=5 opcode=12 len=4 vendor err 249 (Recv)"],
    "rdma-completion-error": [f"{COMPLETION} error 10, opcode 0, len 12, vendor err 136"],
    "gid-unreadable": ["NET/IB: read failed in ncclIbRoceGetVersionNum: Invalid argument"],
    "rdma-link-types-mixed": ["NET/IB : Remote RoCE device is incompatible with the local [0]mlx5_0:1/IB."],
    "rdma-ece-failed": ["Call to ibv_set_ece failed with error Invalid argument"],
    "nic-count-differs": [
        "Detected mixed local Net device counts across ranks (min 7, max 8). Set NCCL_IGNORE_NET_MISMATCH=1 to"
    ],
    "rdma-connect-failed": [
        "Call to ibv_modify_qp failed with error Connection timed out errno 110",
        "Call to ibv_modify_qp failed with 19 No such device, on dev mlx5_2:1, curr state INIT, next state RTR",
    ],
    "rdma-port-error": ["NET/IB : mlx5_4:1 Got async event : port error"],
    "net-plugin-missing": ["Error: network AWS Libfabric not found.", "Failed to initialize any NET plugin"],
    "efa-provider-missing": ["NET/OFI OFI fi_getinfo() call failed: No data available"],
    "efa-registration-failed": ["NET/OFI Unable to register memory (type = 2) for device 0. RC: -22, Error: Invalid"],
    "efa-fork-unsafe": [
        "For the libfabric EFA provider to work safely when fork()",
        "A call to fork() needs RDMAV_FORK_SAFE to be set",
    ],
    "efa-peer-unreachable": ["NET/OFI Request 0x7f completed with error. RC: 113. Error: 15 (Unreachable remote)"],
    "tcpxo-daemon-failed": ["Failed to create dmabuf importer context"],
    "setting-forbidden": ["NCCL/NET (shim) mismatch enforced: NCCL_PROTO=LL (expected Simple,LL128)"],
    "setting-invalid": ['Unrecognized element token "rign" when parsing "rign"'],
    "shm-not-writable": ["Call to shm_open failed : Permission denied"],
    "cumem-host-failed": [
        "Error while attaching to shared memory segment /dev/shm/nccl-x (size 0), error: No such file (2)",
        "transport/shm.cc:590 NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'",
    ],
    "shm-segment-missing": ["Error while attaching to shared memory segment /dev/shm/nccl-Ab12Cd (size 4096)"],
    "shm-too-small": [
        "Call to posix_fallocate failed : No space left on device",
        "Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888)",
        "Error while creating shared memory segment /dev/shm/nccl-Ab (size 96), error: No space left on device (28)",
    ],
    "bad-socket-interface": [
        "Bootstrap : no socket interface found",
        "ncclSocketInit: connecting to address  with family 0 is neither AF_INET(2) nor AF_INET6(10)",
    ],
    "duplicate-gpu": [
        "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000",
        "Multiple Ranks are using the same GPU/Partition.",
    ],
    "driver-too-old": ["Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"],
    "driver-library-mismatch": ["nvmlInit_v2() failed: Driver/library version mismatch"],
    "gpu-not-found": ["RuntimeError: CUDA error: invalid device ordinal"],
    "gpu-unavailable": ["CUDA error: CUDA-capable device(s) is/are busy or unavailable"],
    "nvml-failed": ["nvmlDeviceGetHandleByIndex(3) failed: Unknown Error", "Failed to open libnvidia-ml.so.1"],
    "wrong-gpu-architecture": ["Cuda failure 'named symbol not found'", "no kernel image is available for execution"],
    "imex-not-working": ["MNNVL (cliqueSize 8) is available but not working on this system."],
    "nvls-failed": ["transport/nvls.cc:158 NCCL WARN Cuda failure 1 'invalid argument'"],
    "nvlink-p2p-disabled": ["P2P is disabled between NVLINK connected GPUs 1 and 0."],
    "peer-access-failed": ["Cuda failure 217 'peer access is not supported between these two devices'"],
    "gpu-ipc-failed": ["cudaIpcGetMemHandle failed : invalid argument"],
    "topology-invalid": ["Could not find NET with id 0", "XML Topology has wrong version 2, 1 needed"],
    "fabric-manager": [
        "Cuda failure 802 'system not yet initialized'",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid argument'.",
    ],
    "unsupported-algorithm": [
        "Error : no algorithm/protocol available",
        "No algorithm/protocol available for function Broadcast with datatype ncclInt8.",
    ],
    "collective-mismatch": ["NET/IB : req 0/1 tag 3 peer 192.0.2.2<9> collective mismatch error, local size 8"],
    "nccl-version-mismatch": ["Mismatched NCCL version detected : rank 1 version 22705 rank 0 version 22809"],
    "ranks-inconsistent": ["Bootstrap Root : rank 3 of 8 ranks has already checked in"],
    "gpu-hardware-error": ["Cuda failure 'uncorrectable ECC error encountered'"],
    "cuda-error": ["Cuda failure 'an illegal memory access was encountered'"],
    "out-of-memory": [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate",
        "Cuda failure 2 'out of memory'",
    ],
    "peer-exited": [
        "socketProgress: Connection closed by remote peer b<40111>",
        "NET/OFI Request 0x7f completed with error. RC: 22. Error: 9 (Invalid receiver queue pair number (QPN))",
    ],
    "socket-connect-failed": ["socketStartConnect: Connect to 192.0.2.2<40111> failed : No route to host"],
    "efa-request-failed": ["NET/OFI Request 0x7f completed with error. RC: 5. Error: 10"],
    "proxy-failed": ["[Proxy Service 3] Failed to execute operation Connect from rank 3, retcode 2"],
    "watchdog-timeout": ["[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)"],
    "library-not-loaded": ["all_reduce_perf: error while loading shared libraries: libnccl.so.2"],
    "name-not-resolved": ["ssh: Could not resolve hostname job-worker-0: Name or service not known"],
    "ssh-failed": ["ssh: connect to host b port 22: Connection refused", "root@b: Permission denied (publickey)."],
    "mpirun-refused": ["There are not enough slots available in the system", "bash: orted: command not found"],
    "ucx-error": ["mm_posix.c:195  UCX  ERROR open(file_name=/proc/7/fd/20) failed: Permission denied"],
    "mpi-connect-failed": ["WARNING: Open MPI failed to TCP connect to a peer MPI process."],
    "mpi-init-failed": ["*** An error occurred in MPI_Init"],
    "store-port-in-use": ["DistNetworkError: The server socket has failed to listen on any local network address."],
    "store-timeout": ["DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."],
    "gloo-connect-failed": ["RuntimeError: Gloo connectFullMesh failed with Connection refused"],
    "wrong-values": ["# Out of bounds values : 12 FAILED"],
    "job-cancelled": ["*** JOB 7 ON a CANCELLED AT 2026-05-19T22:00:00 DUE TO TIME LIMIT ***"],
    "rank-killed": ["rank 3 with PID 7 on node a exited on signal 9 (Killed).", "failed (exitcode: -9) local_rank: 0"],
    "bus-error": ["Signal 7 (SIGBUS) received by PID 70"],
    "rank-crashed": [
        "Caught signal 11 (Segmentation fault: address not mapped to object)",
        "exitcode  : -11 (pid: 70)",
    ],
    "nccl-warning": ["NCCL WARN cuDriverGetVersion failed with 34"],
    "nccl-error": ["a: Test NCCL failure common.cu:1102 'unhandled system error'"],
    "rank-failed": [
        "failed (exitcode: 1) local_rank: 0",
        "rank 0 on node a exited on signal 6 (Aborted).",
        "exitcode: -15",
    ],
    "program-exception": ["ValueError: the batch is empty"],
}
PREFIXES = [
    "",
    "[1,2]<stdout>:",
    "201: ",
    "201:",
    "[rank0]:",
    "[default3]:[rank3]: ",
    "2026-05-19T22:51:56.123456789Z ",
    "[pod/job-worker-1/pytorch] ",
    "\x1b[36m(RayWorker pid=77, ip=192.0.2.9)\x1b[0m ",
]


def info(host, text, gpu=0):
    return f"{host}:{70 + gpu}:{90 + gpu} [{gpu}] NCCL INFO {text}"


def warn(host, text, time=None):
    return f"{f'[2026-05-19 {time}] ' if time else ''}{host}:70:90 [0] misc/x.cc:12 NCCL WARN {text}"


def start(host, network="IB", nodes=2, suffix="/GDRDMA", address="192.0.2.1"):
    """What one rank prints while it makes a communicator."""
    devices = [info(host, "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:192.0.2.1<0>")]
    if network == "Socket":
        devices = [info(host, "NET/IB : No device found."), info(host, "NET/Socket : Using [0]lo:::1<0> [1]eth0:a<0>")]
    ending = "" if network == "Socket" else suffix
    return [
        info(host, f"Bootstrap: Using eth0:{address}<0>"),
        info(host, "NCCL version 2.27.7+cuda12.9"),
        *devices,
        info(host, f"Using network {network}"),
        info(host, f"comm 0x1 rank 0 nRanks 2 nNodes {nodes} localRanks 1 localRank 0 MNNVL 0"),
        *[info(host, f"Channel 00/0 : 0[0] -> 1[0] [send] via NET/{network}/1{ending}")] * (nodes > 1),
        info(host, "comm 0x1 rank 0 nranks 2 cudaDev 0 busId 1b000 - Init COMPLETE"),
    ]


def alarms(lines):
    return {f.code: f for f in diagnose(scan_lines(lines)) if f.status in ("warn", "fail")}
