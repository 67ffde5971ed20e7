"""From the lines of any job's log to a summary, in constant memory.

Nothing is anchored to the start of a line, so the prefixes of mpirun, srun, torchrun and kubectl need no stripping.
Lines are gathered into blocks, which are searched for plain texts; only a line that holds one costs any Python.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..types.formatting import as_printed
from ..types.software import communication_settings
from .signatures import LAST_ERROR, MARKS, Signature, find_signatures, lines_with
from .summary import MAX_NAMES, MAX_QUOTED_LINES, HostLog, LogSummary, Sighting, add_names, network_kind

MAX_HOSTS = 10_000  # the lines of any more are counted under no host
_MAX_PROCESSES = 100_000
_BLOCK_CHARACTERS = 1 << 18
_MAX_QUOTE_CHARACTERS = 500

# host:pid:tid [device]. nccl-tests prints a row in two parts, and NCCL's line often lands right after its root, -1.
_ORIGIN = re.compile(r"(?:-1|(?<![\w.-]))(\w[\w.-]{0,100}):(\d+):\d+ \[(\d+)\] (?:\S+ ){0,3}NCCL [IW]")
_RANK = re.compile(r"\[[Rr]ank ?(\d{1,7})\]|\[\d+,(\d{1,7})\]<std|^ *(\d{1,7}): ")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d(?:\.\d+)?)")
_PEER = re.compile(r"(?:peer|onnect to) ([\w.:%-]+?)(?:<\d+>|\\u003c| with| *$)")
_DEVICE = re.compile(r"(?:hca|open device|on dev) ([a-z][\w-]+)|NET/IB ?: ([a-z]\w+):\d")
_SECRET = re.compile(
    r"(?i)((?:token|secret|passw|credential|api_?key|access_key|webhook)\w{0,40}=|://(?=\S{1,200}@))\S+"
)
# `[0]mlx5_0:1/IB`, or for the ports that 2.20 to 2.23 merge, `[0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB}`.
_LISTED = re.compile(r"\[(\d+)\](?:=\{([^}]*)\}|([\w.-]+):)")


class _Line(NamedTuple):
    text: str
    host: HostLog
    process: str
    gpu: str


def quote(line: str) -> str:
    """A line of someone's log, fit to be shown and kept."""
    text = "".join(c if c.isprintable() else " " for c in _SECRET.sub(r"\1***", line)).strip()
    return text if len(text) <= _MAX_QUOTE_CHARACTERS else text[:_MAX_QUOTE_CHARACTERS] + "..."


def scan_lines(lines: Iterable[str]) -> LogSummary:
    scanner = Scanner()
    for line in lines:
        scanner.feed(line)
    return scanner.summary()


class Scanner:
    def __init__(self) -> None:
        self._summary = LogSummary()
        self._block: list[str] = []
        self._room = _BLOCK_CHARACTERS
        # Channels give a NIC by its index in the process's own list, which NCCL_IB_HCA may set apart for each rank.
        self._nic_names: dict[tuple[str, bool], dict[str, str]] = {}

    def feed(self, line: str) -> None:
        """One line, without its line end."""
        self._block.append(line)
        self._room -= len(line) + 1
        if self._room < 0 and not (line.endswith(LAST_ERROR) and self._room > -_BLOCK_CHARACTERS):
            self._scan_block()

    def summary(self) -> LogSummary:
        self._scan_block()
        return self._summary

    def _scan_block(self) -> None:
        text = as_printed("\n".join(self._block))
        outline = _outline(text)
        facts = [
            (start, at, line, row)
            for row, (mark, _, _) in enumerate(_FACTS)
            if _outline(mark) in outline
            for start, at, line in lines_with(mark, text)
        ]
        for _, at, line, row in sorted(facts):
            _, pattern, note = _FACTS[row]
            if match := pattern.search(line, max(at - 80, 0)):
                note(self, self._attribute(line, at), match)
        number, counted_to = self._summary.lines + 1, 0
        for start, line, signature in find_signatures(text, [mark for mark in MARKS if _outline(mark) in outline]):
            number, counted_to = number + text.count("\n", counted_to, start), start
            _sight(self._attribute(line, len(line)), number, signature)
        self._summary.lines += len(self._block)
        self._block, self._room = [], _BLOCK_CHARACTERS

    def _attribute(self, line: str, before: int) -> _Line:
        """Torn output can hold several origins in a line; the one that counts is the last before the text."""
        level = line.rfind(" NCCL ", 0, before + 6)
        origins = _ORIGIN.findall(line, 0, level + 7) if level > 0 else ()
        name, pid, gpu = origins[-1] if origins else ("", "", "")
        hosts = self._summary.hosts
        if name not in hosts:
            name = name if len(hosts) < MAX_HOSTS else ""
            hosts.setdefault(name, HostLog())
        return _Line(line, hosts[name], f"{name}:{pid}", gpu)

    def _name_nics(self, line: _Line, sockets: bool, names: tuple[tuple[str, str], ...]) -> None:
        key = (line.process, sockets)
        known = self._nic_names.get(key, {})
        if len(known) < MAX_NAMES and any(index not in known for index, _ in names):
            self._nic_names[key] = _shared_table(tuple((dict(names) | known).items()))
        if len(self._nic_names) > _MAX_PROCESSES:
            self._nic_names = dict(list(self._nic_names.items())[_MAX_PROCESSES // 2 :])

    def _devices(self, line: _Line, match: re.Match[str]) -> None:
        listed = tuple(
            (index, name or "+".join(re.findall(r"([\w.-]+):", merged)))
            for index, merged, name in _LISTED.findall(match[2])
        )
        self._name_nics(line, match[1] == "Socket", listed[:MAX_NAMES])
        if match[1] != "Socket" and listed:
            line.host.link_layer = line.host.link_layer or ("ib" if "/IB" in match[2] else "roce")

    def _merged_device(self, line: _Line, match: re.Match[str]) -> None:
        self._name_nics(line, False, ((match[1], match[2]),))

    def _gpudirect(self, line: _Line, match: re.Match[str]) -> None:
        network, state, subject, index, name = match.groups()
        if name:
            self._name_nics(line, network == "Socket", ((index, name),))
        if network != "Socket":
            _note(line, f"gdr-{state}-{subject}".lower())

    def _channel(self, line: _Line, match: re.Match[str]) -> None:
        network, index, gpudirect = match.groups()
        host = line.host
        host.channels += 1
        host.gpudirect_channels += bool(gpudirect)
        if network not in host.networks:
            add_names(host.networks, [network])
        _note(line, "channel")
        name = self._nic_names.get((line.process, network == "Socket"), {}).get(index)
        if name and (line.gpu in host.nics or len(host.nics) < MAX_NAMES):
            add_names(host.nics.setdefault(line.gpu, []), name.split("+"))

    def _network(self, line: _Line, match: re.Match[str]) -> None:
        # Other programs say "Using network" too.
        if network_kind(match[1]) or "NCCL INFO Using network" in line.text:
            add_names(line.host.networks, [match[1]])
            _note(line, "socket" if match[1].startswith("Socket") else "network")

    def _node_count(self, line: _Line, match: re.Match[str]) -> None:
        line.host.node_count = max(line.host.node_count or 0, int(match[1]))

    def _rank(self, line: _Line, match: re.Match[str]) -> None:
        line.host.add_ranks(int(match[2]), [int(match[1])])

    def _started(self, line: _Line, _: re.Match[str]) -> None:
        line.host.started = True

    def _address(self, line: _Line, match: re.Match[str]) -> None:
        add_names(line.host.addresses, [match[1]])

    def _setting(self, line: _Line, match: re.Match[str]) -> None:
        settings = line.host.settings
        if match[1] not in settings and len(settings) < 2 * MAX_NAMES:
            # Numbers are printed with a full stop.
            settings |= communication_settings({match[1]: quote(re.sub(r"(?<=\d)\.$", "", match[2]))})

    def _plugin_release(self, line: _Line, match: re.Match[str]) -> None:
        line.host.plugin = match[1]


_Note = Callable[[Scanner, _Line, re.Match[str]], None]


@functools.lru_cache(maxsize=4096)
def _shared_table(names: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Thousands of ranks list the same NICs, and can share one table."""
    return dict(names)


def _outline(text: str) -> bytes:
    """Without numbers and addresses most lines of a log are the same, which leaves far less to search."""
    return b"\n".join(set(text.encode(errors="replace").translate(None, b"0123456789abcdef").split(b"\n")))


def _note(line: _Line, topic: str) -> None:
    if topic not in line.host.notes:
        line.host.notes[topic] = quote(line.text)


def _noting(topic: str) -> _Note:
    return lambda _, line, __: _note(line, topic)


def _first(field: str) -> _Note:
    return lambda _, line, match: setattr(line.host, field, getattr(line.host, field) or match[1].strip())


def _sight(line: _Line, number: int, signature: Signature) -> None:
    seen = line.host.sightings.get(signature.code)
    if seen is None:
        time, rank = _TIME.search(line.text), _RANK.search(line.text)
        seen = line.host.sightings[signature.code] = Sighting(
            first_line=number,
            first_time=" ".join(time.groups()) if time else None,
            rank=int(rank[rank.lastindex or 0]) if rank else None,
        )
    seen.count += 1
    if seen.count > 1000:  # a flood adds nothing but its size
        return
    if len(seen.lines) < MAX_QUOTED_LINES and (quoted := quote(line.text)) not in seen.lines:
        seen.lines.append(quoted)
    add_names(seen.peers, [peer[:100] for peer in _PEER.findall(line.text)[:1]])
    add_names(seen.devices, ["".join(device)[:100] for device in _DEVICE.findall(line.text)[:1]])


_NETWORK = r"(NCCL RDMA Plugin v\d+|(?:AWS )?[A-Za-z][\w-]{0,40})"
# A text to search for, the expression that reads a line that holds it, and what to do with the match.
_FACTS: list[tuple[str, re.Pattern[str], _Note]] = [
    (mark, re.compile(pattern), note)
    for mark, pattern, note in (
        (" via NET/", r" via NET/([A-Za-z][\w .-]{0,60})/(\d+)(?:\(\d+\))?(/GDRDMA)?", Scanner._channel),
        ("Using network ", rf"Using network {_NETWORK}", Scanner._network),
        (": Using", r"NET/(g?IB|Socket) ?: Using (.*?)(?:; OOB|$)", Scanner._devices),
        (": Using", r"Bootstrap ?: Using (?:\[0\])?[\w.-]+:([\w.:%-]{2,100})<", Scanner._address),
        ("Made virtual device", r"Made virtual device \[(\d+)\] name=([\w.+-]{1,200})", Scanner._merged_device),
        (
            "GPU Direct RDMA ",
            r"(?:NET/([\w ]{1,40}?) ?: )?GPU Direct RDMA (Enabled|Disabled) for (HCA|GPU)"
            r"(?: (\d+) '([\w.+-]{1,200})')?",
            Scanner._gpudirect,
        ),
        (" nNodes ", r"nRanks \d+ nNodes (\d{1,7})\b", Scanner._node_count),
        (" nNodes ", r" rank (\d{1,7}) nRanks (\d{1,7})\b", Scanner._rank),
        (" nranks ", r" rank (\d{1,7}) nranks (\d{1,7})\b", Scanner._rank),
        (" nNodes ", r"localRank \d+ MNNVL 1", _noting("mnnvl")),
        ("MNNVL 1 cliqueId", "MNNVL 1 cliqueId", _noting("mnnvl")),
        ("Init COMPLETE", "Init COMPLETE", Scanner._started),
        ("Avg bus bandwidth", "Avg bus bandwidth", Scanner._started),
        ("CCL version ", r"[NR]CCL version (?:: )?(\d{1,3}\.\d{1,3}\.\d{1,3})", _first("nccl")),
        (" set by environment to ", r"\b([A-Z]\w{1,80}) set by environment to (\S+)", Scanner._setting),
        ("No device found", r"NET/g?IB ?: No device found", _noting("no-device")),
        ("NET/Plugin", r"NET/Plugin ?:.*(No plugin found|Could not find)", _noting("no-plugin")),
        ("NET/Plugin", r"Loaded net plugin ([\w -]{1,60}) \(v\d+\)", _first("plugin")),
        ("NET/OFI", r"(?:Using|Initializing) (aws-ofi-nccl [\w.-]{1,40})", Scanner._plugin_release),
        ("NET/OFI", r"Selected [Pp]rovider is (\w{1,40})", _first("provider")),
        ("Using tuner plugin", r"Using tuner plugin:? '?([\w.-]{1,60})", _first("tuner")),
        ("TUNER/Plugin: Using", r"TUNER/Plugin: Using ([\w. -]{1,60}) \(v\d+\)", _first("tuner")),
    )
]
