"""Snapshots of a node's running totals, and the growth between two of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

BYTE_COUNTERS = ("sent_bytes", "received_bytes")
# NVML's clock events: the general one, the thermal one and the power brake.
HARDWARE_SLOWDOWN = 0x08 | 0x40 | 0x80


class Limit(NamedTuple):
    """The growth over one sweep that warns, and that fails."""

    warn: int
    fail: int | None = None
    bits: int = 64  # a counter of InfiniBand's own sticks at its maximum


# Counters that grow on a healthy fabric under load (port_xmit_wait, out_of_sequence, congestion notices) are left out.
# The choice follows NVSentinel's NIC monitor and, for EFA, the EKS node monitoring agent. The limits are our own.
PORT_LIMITS = {
    "link_downed": Limit(1, 1, bits=8),
    "local_link_integrity_errors": Limit(1, 1, bits=4),
    "excessive_buffer_overrun_errors": Limit(1, 1, bits=4),
    "link_error_recovery": Limit(1, 5, bits=8),
    "symbol_error": Limit(10, 120, bits=16),
    "port_rcv_errors": Limit(10, 1000, bits=16),
    "port_rcv_remote_physical_errors": Limit(10, bits=16),
    "port_xmit_discards": Limit(100, bits=16),
    "rnr_nak_retry_err": Limit(1),
    "local_ack_timeout_err": Limit(100),
    "packet_seq_err": Limit(1000),
    "rx_icrc_encapsulated": Limit(10),
    # EFA
    "rx_drops": Limit(100),
    "rdma_read_wr_err": Limit(1),
    "rdma_write_wr_err": Limit(1),
    "retrans_timeout_events": Limit(100),
    "unresponsive_remote_events": Limit(100),
    "impaired_remote_conn_events": Limit(100),
    "no_completion_cmds": Limit(1, 1),
}
# These grow on a healthy port whose peer has gone in the middle of a collective.
UNANSWERED = (
    "rnr_nak_retry_err", "local_ack_timeout_err", "rx_drops", "rdma_read_wr_err", "rdma_write_wr_err",
    "retrans_timeout_events", "unresponsive_remote_events", "impaired_remote_conn_events",
)  # fmt: skip
GPU_LIMITS = {
    "ecc_uncorrected": Limit(1, 1),
    "nvlink_recovery_errors": Limit(1, 5),
    "nvlink_replay_errors": Limit(100),
    "nvlink_crc_errors": Limit(100),
    "nvlink_receive_errors": Limit(100),
    "nvlink_integrity_errors": Limit(1),
    "nvlink_failed_recoveries": Limit(1, 1),
}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Each mapping is by device: the `label` of a port or a GPU."""

    at_s: float = 0.0  # by the node's monotonic clock
    counters: dict[str, dict[str, int]] = field(default_factory=dict)
    temperatures_c: dict[str, int] = field(default_factory=dict)
    slowed: list[str] = field(default_factory=list)  # GPUs in hardware slowdown


def growth(before: Snapshot, after: Snapshot) -> dict[str, dict[str, int]]:
    """By device, the counters that grew, bytes carried among them. One that was reset meanwhile tells nothing."""
    grown = {}
    for device, counters in after.counters.items():
        earlier = before.counters.get(device, {})
        if more := {name: now - earlier[name] for name, now in counters.items() if now > earlier.get(name, now)}:
            grown[device] = more
    return grown


def saturated(counters: dict[str, int]) -> list[str]:
    """The counters that stand at their maximum, and so can show no growth."""
    return [name for name, limit in PORT_LIMITS.items() if counters.get(name) == (1 << limit.bits) - 1]
