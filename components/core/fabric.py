"""Which of a node's RDMA ports are the fabric's. The others serve storage or the front end, or have no cable."""

from collections import Counter, defaultdict

from .facts import NodeFacts, Port
from .selection import parse_selection

RDMA_FABRICS = ("infiniband", "roce", "efa")


def fabric_ports(
    facts: NodeFacts, fabric: str | None, count: int | None = None, rate_gbit_per_s: float | None = None
) -> list[Port]:
    """The ports that should carry NCCL's traffic, faulty ones included; none for a fabric that is not RDMA.

    `count` and `rate_gbit_per_s` are what is expected, where that is known.
    """
    ports = _without_spare_functions([port for port in facts.ports or [] if port.kind == fabric and fabric])
    if fabric == "efa" or not ports:
        return ports
    selection = parse_selection("NCCL_IB_HCA", facts.settings.get("NCCL_IB_HCA", ""))
    named = [port for port in ports if selection.selects(port.device, port.port)]
    if len(named) >= (count or 1):
        ports = named
    # Where there are no more than expected, InfiniBand ports have no other job. Ethernet ones always may.
    if count and (len(ports) == count or (fabric == "infiniband" and len(ports) < count)):
        return ports
    main = _main_model(ports, count, rate_gbit_per_s)
    full_rate = rate_gbit_per_s or _best_rate(main)
    sound = [port for port in ports if port.active and (port.rate_gbit_per_s or full_rate) >= full_rate]
    good = [port for port in main if port in sound]
    suspects = _likeliest_first([port for port in main if port not in sound])
    other_models = [port for port in sound if port not in main]
    if count:
        chosen = (good + suspects + other_models)[:count]
    elif good and facts.gpu_count and facts.gpu_count > 1 and len(good) % facts.gpu_count == 0:
        chosen = good
    else:
        chosen = good + [port for port in suspects if not _spare_socket(port, good)] + other_models
    return [port for port in ports if port in chosen]


def adapter_model(port: Port) -> tuple[str | None, str]:
    """A Mellanox firmware version starts with the number of its chip."""
    return port.board, (port.firmware or "").partition(".")[0]


def _without_spare_functions(ports: list[Port]) -> list[Port]:
    """A pod that was given SR-IOV functions, and not their adapters, uses the functions."""
    physical = [port for port in ports if not port.virtual]
    given = [port for port in ports if port.virtual and port.accessible]
    if given and not any(port.accessible for port in physical):
        return given
    return physical or ports


def _best_rate(ports: list[Port]) -> float:
    return max((port.rate_gbit_per_s or 0 for port in ports if port.active), default=0)


def _main_model(ports: list[Port], count: int | None, rate_gbit_per_s: float | None) -> list[Port]:
    """The model of adapter that fits what is expected, or else the one with the most bandwidth."""
    models = defaultdict(list)
    for port in ports:
        models[adapter_model(port)].append(port)

    def fit(model: list[Port]) -> tuple[bool, float, int]:
        best = _best_rate(model)
        could_be = count is not None and len(model) >= count and (not best or best >= (rate_gbit_per_s or 0))
        return could_be, len(model) * best, len(model)

    return max(models.values(), key=fit)


def _likeliest_first(suspects: list[Port]) -> list[Port]:
    """Several ports in the same condition more likely have another job, and one alone a fault."""
    alike = Counter((port.state, port.rate_gbit_per_s) for port in suspects)
    return sorted(suspects, key=lambda port: (alike[port.state, port.rate_gbit_per_s], port.state != "INIT"))


def _spare_socket(port: Port, good: list[Port]) -> bool:
    """The second port of a card often has no cable. Where both are cabled, the good ones show it."""
    cards = Counter(_card(other) for other in good)
    return port.state == "DOWN" and _card(port) in cards and max(cards.values()) == 1


def _card(port: Port) -> str:
    return port.pci_address.partition(".")[0] if port.pci_address else port.device
