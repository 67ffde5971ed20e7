"""What a log says, host by host. It stays small however long the log is, and summaries can be merged."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..types.software import Software

MAX_QUOTED_LINES = 3
MAX_NAMES = 64

# By the start of the name on NCCL's `Using network` line, in lower case.
_TRANSPORTS = {
    "socket": "socket", "ib": "ib", "gib": "ib", "aws libfabric": "libfabric", "libfabric": "libfabric",
    "nccl rdma plugin": "ib", "ofi": "libfabric", "fastrak": "tcpxo", "gpudirecttcpx": "tcpx",
}  # fmt: skip
_SOCKET_PROVIDERS = ("tcp", "sockets", "udp")


def network_kind(network: str) -> str | None:
    return next((kind for start, kind in _TRANSPORTS.items() if network.lower().startswith(start)), None)


def add_names(names: list[str], more: Iterable[str]) -> None:
    for name in more:
        if name not in names and len(names) < MAX_NAMES:
            names.append(name)


@dataclass(kw_only=True)
class Sighting:
    """All lines of one kind from one host."""

    count: int = 0
    first_line: int
    first_time: str | None = None  # as the line gives it: 2026-05-19 22:51:56
    rank: int | None = None  # from the first line's prefix
    lines: list[str] = field(default_factory=list)  # the first few
    peers: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class HostLog:
    nccl: str | None = None
    plugin: str | None = None
    tuner: str | None = None
    provider: str | None = None  # libfabric's
    link_layer: str | None = None  # ib or roce
    node_count: int | None = None  # of the largest communicator, as NCCL counts nodes
    world: int = 0  # the ranks of the largest communicator,
    ranks: list[int] = field(default_factory=list)  # and those of them that are on this host
    started: bool = False  # whether a communicator was completed
    networks: list[str] = field(default_factory=list)  # as NCCL names them
    addresses: list[str] = field(default_factory=list)
    channels: int = 0  # over the network
    gpudirect_channels: int = 0
    nics: dict[str, list[str]] = field(default_factory=dict)  # that carried channels, by CUDA device
    settings: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # one line on each topic, to quote as evidence
    sightings: dict[str, Sighting] = field(default_factory=dict)  # by signature code

    @property
    def transports(self) -> list[str]:
        provider = "socket" if self.provider in _SOCKET_PROVIDERS else self.provider
        refined = {"ib": self.link_layer, "libfabric": provider}
        kinds = [network_kind(network) or network.lower() for network in self.networks]
        return list(dict.fromkeys(refined.get(kind) or kind for kind in kinds))

    def add_ranks(self, world: int, ranks: Iterable[int]) -> None:
        if world > self.world:
            self.world, self.ranks = world, []
        if world == self.world:
            self.ranks = sorted({*self.ranks, *ranks})[:MAX_NAMES]

    def add(self, other: "HostLog") -> None:
        """What was seen first is kept."""
        self.add_ranks(other.world, other.ranks)
        for name in ("nccl", "plugin", "tuner", "provider", "link_layer", "started"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        self.node_count = max(self.node_count or 0, other.node_count or 0) or None
        self.channels += other.channels
        self.gpudirect_channels += other.gpudirect_channels
        self.settings, self.notes = other.settings | self.settings, other.notes | self.notes
        add_names(self.networks, other.networks)
        add_names(self.addresses, other.addresses)
        for gpu, nics in other.nics.items():
            add_names(self.nics.setdefault(gpu, []), nics)
        for code, seen in other.sightings.items():
            mine = self.sightings.setdefault(code, Sighting(first_line=seen.first_line, rank=seen.rank))
            mine.count += seen.count
            mine.first_time = min(filter(None, (mine.first_time, seen.first_time)), default=None)
            mine.lines = (mine.lines + seen.lines)[:MAX_QUOTED_LINES]
            add_names(mine.peers, seen.peers)
            add_names(mine.devices, seen.devices)


@dataclass(kw_only=True)
class LogSummary:
    lines: int = 0
    hosts: dict[str, HostLog] = field(default_factory=dict)  # "" holds the lines that name no host

    def add(self, other: "LogSummary", as_host: str | None = None) -> None:
        """`as_host` is for a log whose node is known: in a pod, NCCL prints the pod's name."""
        self.lines += other.lines
        for name, host in other.hosts.items():
            self.hosts.setdefault(as_host or name, HostLog()).add(host)

    @property
    def node_count(self) -> int | None:
        """NCCL prints its count from 2.20. Before that it is the hosts seen, unless the log may be one of several."""
        hosts = self.hosts.values()
        if counted := max((host.node_count or 0 for host in hosts), default=0):
            return counted
        named = sum(bool(name and (host.networks or host.addresses)) for name, host in self.hosts.items())
        if named > 1:
            return named
        whole = any(host.networks and host.started for host in hosts)
        return 1 if whole and not any(host.channels for host in hosts) else None

    @property
    def world(self) -> int:
        return max((host.world for host in self.hosts.values()), default=0)

    def hosts_by_rank(self) -> dict[int, str]:
        world = self.world
        return {rank: name for name, host in self.hosts.items() if name and host.world == world for rank in host.ranks}

    @property
    def several_nodes(self) -> bool:
        count = self.node_count
        return count > 1 if count else any(host.channels for host in self.hosts.values())

    @property
    def transport(self) -> str | None:
        """Between nodes, so None for a job on one. Sockets on any host are what the job gets."""
        seen = [transport for host in self.hosts.values() for transport in host.transports]
        return None if self.node_count == 1 else "socket" if "socket" in seen else _commonest(seen)

    @property
    def gpudirect(self) -> bool | None:
        """Whether every host that has channels over the network has some that use GPUDirect."""
        used = [host.gpudirect_channels > 0 for host in self.hosts.values() if host.channels]
        return all(used) if used else None

    @property
    def nics(self) -> list[str]:
        """The NICs that carried channels. Of one rank's log, that rank's."""
        return sorted({nic for host in self.hosts.values() for nics in host.nics.values() for nic in nics})

    def software(self) -> Software:
        hosts = self.hosts.values()
        return Software(
            nccl=_commonest(host.nccl for host in hosts),
            transport=self.transport,
            net_plugin=_commonest(host.plugin for host in hosts),
            tuner=_commonest(host.tuner for host in hosts),
            gpudirect=self.gpudirect,
            settings=dict(sorted({k: v for host in reversed(hosts) for k, v in host.settings.items()}.items())),
        )


def _commonest(values: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)
