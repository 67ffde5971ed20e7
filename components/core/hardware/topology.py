"""Where nodes are: their NVLink domains, and the tiers of switches above them. Both are known by labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

NVLINK_LABEL = "nvidia.com/gpu.clique"  # NVML's cluster UUID and clique id
GROUP_LABEL = "group"  # for `search.groups`
NVLINK_OFF = "nvlink-off"  # the variant in which nodes of one domain talk through their NICs
MNNVL = "NCCL_MNNVL_ENABLE"

Places = Mapping[str, Mapping[str, str]]  # by node, its labels

# Each cloud's labels, from the nearest tier to the widest.
_TIER_LABELS = (
    [f"cloud.google.com/gce-topology-{tier}" for tier in ("subblock", "block")],
    [f"topology.k8s.aws/network-node-layer-{tier}" for tier in (3, 2, 1)],
    [f"oci.oraclecloud.com/rdma.{tier}_id" for tier in ("local_block", "network_block", "hpc_island")],
    [f"ib.coreweave.cloud/{tier}" for tier in ("leafgroup", "superpod", "fabric")],
    [f"backend.coreweave.cloud/{tier}" for tier in ("leafgroup", "fabric")],
    [f"fabric.topograph.run/tier-{tier}" for tier in range(6)],
    [f"network.topology.nvidia.com/{tier}" for tier in ("leaf", "spine", "core")],
)


def tier_labels(nodes: Collection[Mapping[str, str]], others: Iterable[Sequence[str]] = ()) -> list[str]:
    """From the first cloud, or else the first of `others`, whose labels most of the nodes have."""
    counts = Counter(label for labels in nodes for label in labels)
    found = ([label for label in tiers if 2 * counts[label] > len(nodes)] for tiers in (*_TIER_LABELS, *others))
    return next(filter(None, found), [])


def domains(places: Places) -> dict[str, list[str]]:
    """The nodes of each NVLink domain. Empty unless one has several, as on racks such as GB200 NVL72."""
    members: dict[str, list[str]] = {}
    for node, labels in places.items():
        if (domain := labels.get(NVLINK_LABEL, "")).partition(".")[0].strip("0-"):  # H100's UUID is all zeros
            members.setdefault(domain, []).append(node)
    return members if any(len(nodes) > 1 for nodes in members.values()) else {}


def place_name(label: str, value: str) -> str:
    """Such as `leaf 12` or `rack r7`."""
    word = "rack" if label == NVLINK_LABEL else label.rpartition("/")[2]
    for noise in ("gce-topology-", "network-node-", "rdma.", "_id", GROUP_LABEL * (label == GROUP_LABEL)):
        word = word.replace(noise, "")
    return value if value.startswith(word) else f"{word} {value}"


def tiers(places: Places, labels: Sequence[str]) -> list[dict[str, str]]:
    """For each label, each node's group. Leaves of one name in two blocks are two groups."""
    found: list[dict[str, str]] = []
    for label in reversed(labels):
        own = {node: place_name(label, place.get(label, "(none)")) for node, place in places.items()}
        parents = Counter(name for name, _ in {(own[node], found[0][node]) for node in own}) if found else Counter()
        found.insert(0, {n: f"{name} of {found[0][n]}" if parents[name] > 1 else name for n, name in own.items()})
    return found
