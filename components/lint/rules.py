"""Every mistake that `lint` reports, with its remedy."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..readers.manifest import Field

Severity = Literal["fail", "warn"]


class Rule(NamedTuple):
    mistake: str
    fix: str


@dataclass(frozen=True)
class Problem:
    """`fail` where the manifest shows that the run or its measurement breaks; `warn` where the site decides."""

    code: str
    status: Severity
    field: Field
    message: str
    holding: str = ""  # text on the line, where `field` spans several
    fix: str | None = None  # where it is more exact than the rule's
    line: int | None = None  # where `field` cannot say
    variable: str | None = None  # the setting that is at fault


RULES = {
    # What the API server or an operator refuses
    "retired-api": Rule(
        "The API version is not served by a current operator.",
        "Use kubeflow.org/v2beta1, move cleanPodPolicy under runPolicy, and put sshd in the image.",
    ),
    "invalid-spec": Rule("The API server or the operator refuses the object.", "Correct the field."),
    "key-repeated": Rule("A mapping has one key twice.", "Keep one: kubectl takes the last, and may refuse the file."),
    "name-too-long": Rule("The pods' names would not fit in 63 characters.", "Use a name of at most 40 characters."),
    "image-placeholder": Rule(
        "An image's name holds a variable or a placeholder.", "Write the name out, or apply the file through envsubst."
    ),
    "image-unpinned": Rule("An image has no tag, or `latest`.", "Name a version or a digest."),
    # Settings. The first four are preflight's own checks.
    "nccl-ib-hca": Rule(
        "NCCL_IB_HCA has a wildcard, a space or a misplaced `^` or `=`.", "Write literal prefixes, such as mlx5."
    ),
    "nccl-socket-ifname": Rule("NCCL_SOCKET_IFNAME has the same.", "Write literal prefixes, such as eth0."),
    "setting-misspelt": Rule("NCCL does not know this name or word.", "Correct the name, or remove the variable."),
    "setting-harmful": Rule("A setting turns off or starves the fabric.", "Remove it."),
    "env-not-expanded": Rule(
        "An `env` value uses `$NAME`, which Kubernetes leaves as it is.",
        "Write the whole value, or export it in the command's shell. $(NAME) sees only earlier entries, not the image.",
    ),
    "env-repeated": Rule("A variable is in `env` twice, with two values.", "Keep one."),
    "env-not-forwarded": Rule(
        "A variable does not reach the ranks that mpirun starts.",
        "Set it in the launcher, and add `-x NAME` to mpirun.",
    ),
    "socket-interface-differs": Rule(
        "NCCL_SOCKET_IFNAME differs between pods.", "Name the same interface in every pod, usually eth0."
    ),
    "interface-not-in-pod": Rule(
        "NCCL_SOCKET_IFNAME matches no interface that the pod is given.",
        "Name eth0, or attach the network with the k8s.v1.cni.cncf.io/networks annotation.",
    ),
    "settings-differ": Rule("Other NCCL settings differ between pods.", "Give every rank the same NCCL settings."),
    "algorithm-pinned": Rule(
        "NCCL_ALGO or NCCL_PROTO overrides NCCL's choice at every size.",
        "Remove it, unless that is what you measure. aws-ofi-nccl needed NCCL_PROTO=simple only up to 1.5.",
    ),
    # Ranks
    "gpus-idle": Rule(
        "Fewer ranks are started than GPUs are requested.",
        "Start one rank for each GPU, with torchrun --nproc-per-node or mpirun -np, and pick the GPU by local rank.",
    ),
    "too-many-ranks": Rule("More ranks are started than there are GPUs or slots.", "Start one rank for each GPU."),
    "node-count-mismatch": Rule("torchrun's node count is not the number of pods.", "Make the two agree."),
    "node-rank-missing": Rule(
        "The pods are not each given a node rank of their own.",
        "Pass the pod's index: JOB_COMPLETION_INDEX in an Indexed Job, the label apps.kubernetes.io/pod-index in a "
        "StatefulSet.",
    ),
    "master-address": Rule(
        "MASTER_ADDR is not rank 0's address.", "Name the first pod. Under a PyTorchJob, leave it to the operator."
    ),
    "no-bandwidth-measured": Rule(
        "The messages are too small to show bandwidth.", "Sweep sizes up to a gigabyte or more (nccl-tests: -e 8G)."
    ),
    "oversubscribed": Rule("`--oversubscribe` hides a wrong count of slots.", "Remove it, and set slotsPerWorker."),
    "hostfile-not-given": Rule(
        "mpirun is not given the operator's hostfile.", "Add --hostfile /etc/mpi/hostfile to mpirun."
    ),
    # Starting and ending
    "headless-service": Rule(
        "The headless Service that gives the pods their names is missing or wrong.",
        "Add a Service of that name with clusterIP: None, publishNotReadyAddresses: true and the pods' labels.",
    ),
    "host-network-dns": Rule(
        "Pods on the host's network cannot resolve each other's names.", "Set dnsPolicy: ClusterFirstWithHostNet."
    ),
    "ssh-port-clash": Rule(
        "sshd on the host's network collides with the node's own.",
        "Move sshd to another port, such as 2222, and give that port to ssh or -mca plm_rsh_args.",
    ),
    "launcher-starts-early": Rule(
        "The MPI launcher may start before its workers.", "Set launcherCreationPolicy: WaitForWorkersReady."
    ),
    "ordered-start": Rule("A StatefulSet starts its pods one after another.", "Set podManagementPolicy: Parallel."),
    "restart-policy-ignored": Rule(
        "restartPolicy is in the pod template, where the operator overwrites it.", "Move it up, beside `replicas`."
    ),
    "restarts-forever": Rule(
        "A crash is restarted without limit, so the job never fails.",
        "Set restartPolicy: Never, or a backoffLimit where the kind has one.",
    ),
    "no-deadline": Rule("Nothing ends the job if a collective hangs.", "Set activeDeadlineSeconds."),
    "never-ends": Rule(
        "The command ends by sleeping for ever.",
        "Run the test as the last command, and let it exit. In a StatefulSet, log the exit status and delete the set.",
    ),
    "sidecar-never-ends": Rule(
        "GKE's GPUDirect daemon is a regular container, so the pod never completes.",
        "Move it to initContainers, with restartPolicy: Always.",
    ),
    "holds-gpus": Rule(
        "GPUs are held after the work is done.",
        "Remove the sleep: logs outlive a container. For an MPIJob, set cleanPodPolicy: Running.",
    ),
    # Devices and memory
    "networks-fewer-than-devices": Rule(
        "More RDMA devices are requested than networks are attached.",
        "List the network once for each device in k8s.v1.cni.cncf.io/networks.",
    ),
    "ipc-lock-missing": Rule("An RDMA pod may not lock memory.", "Add IPC_LOCK to securityContext.capabilities.add."),
    "shm-too-small": Rule(
        "/dev/shm is the runtime's 64 MiB, is small, or is not in memory.",
        "Mount an emptyDir with medium: Memory at /dev/shm, of 1Gi or more.",
    ),
    "fabric-not-requested": Rule(
        "The pod is set up for RDMA or EFA, and requests no such device.",
        "Request the device plugin's resource, such as vpc.amazonaws.com/efa, rdma/... or nvidia.com/hostdev.",
    ),
    "host-devices-exposed": Rule(
        "A privileged pod mounts all of the host's RDMA devices.",
        "Drop the mount and privileged mode: the device plugin gives the pod its own devices.",
    ),
    "host-path-required": Rule(
        "A hostPath must already exist on every node.", "Use a PersistentVolumeClaim, or select the nodes that have it."
    ),
    "tcpxo-setup": Rule("A part of GKE's TCPXO set-up is missing or obsolete.", "Follow the tcpxo-pods preset."),
    "pods-differ": Rule("Pods of one job differ in image, devices or mounts.", "Make them alike, unless it is meant."),
}
