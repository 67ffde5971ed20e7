"""Which of a node's RDMA ports are the fabric's. The others serve storage or the front end, or have no cable."""

from collections import Counter, defaultdict

from .fabrics import fabric_named
from .facts import NodeFacts, Port
from .selection import parse_selection

_USUAL_GPU_COUNT = 8  # for a copy of sysfs that shows none


def fabric_ports(
    facts: NodeFacts, fabric: str | None, count: int | None = None, rate_gbit_per_s: float | None = None
) -> list[Port]:
    """The ports that should carry NCCL's traffic, faulty ones included; none for a fabric that is not RDMA.

    `count` and `rate_gbit_per_s` are what is expected, where that is known.
    """
    fabric = fabric_named(fabric).port_kind
    ports = [port for port in facts.ports or [] if port.kind == fabric and fabric]
    if fabric in ("infiniband", "roce") and len(ports) < (count or 1):  # then those of an unread link layer count
        ports = [port for port in facts.ports or [] if port.kind in (fabric, None)]
    ports = _without_spare_functions(ports)
    if fabric == "efa" or not ports:
        return ports
    selection = parse_selection("NCCL_IB_HCA", facts.settings.get("NCCL_IB_HCA", ""))
    named = [port for port in ports if selection.selects(port.device, port.port)]
    if len(named) >= (count or 1):
        ports = named
    ports = _beside_gpus(ports, facts, count)
    # Where there are no more than expected, InfiniBand ports have no other job. Ethernet ones always may.
    if count and (len(ports) == count or (fabric == "infiniband" and len(ports) < count)):
        return ports
    main = _main_model(ports, count, rate_gbit_per_s)
    full_rate = rate_gbit_per_s or _best_rate(main)
    healthy = [port for port in ports if port.active and (port.rate_gbit_per_s or full_rate) >= full_rate]
    good = [port for port in main if port in healthy]
    suspects = _likeliest_first(main, good)
    other_models = [port for port in healthy if port not in main]
    gpus = facts.gpu_count or _USUAL_GPU_COUNT
    short = -len(good) % gpus  # of as many ports for each GPU
    cabled = [port for port in suspects if not _spare_socket(port, good)]
    needed = _last_on_their_switch(cabled, healthy, facts, count)
    if count:
        others = [port for port in suspects if port not in needed]
        stand_ins = _take(others, count - len(needed) - len(good), main, good)
        chosen = (needed + _one_switch_after_another(good, facts) + stand_ins + other_models)[:count]
    elif good and gpus > 1 and (not short or short < min(len(good), len(cabled))):
        chosen = good + (needed or _take(cabled, short, main, good))
    elif len(good) > gpus > 1 and short > len(cabled):  # some of the good ones serve storage, and so may these
        chosen = good + needed
    else:
        chosen = good + cabled + other_models
    return [port for port in ports if port in chosen]


def doubtful_ports(facts: NodeFacts, chosen: list[Port]) -> list[Port]:
    """Ports that are down or slow where like ones work beyond the fabric's, so that either may be the fabric's.

    Only the PCI topology or NCCL_IB_HCA can tell them apart.
    """
    models = {(port.kind, adapter_model(port)) for port in chosen}
    alike = [port for port in _without_spare_functions(facts.ports or []) if (port.kind, adapter_model(port)) in models]
    selection = parse_selection("NCCL_IB_HCA", facts.settings.get("NCCL_IB_HCA", ""))
    alike = _beside_gpus([port for port in alike if selection.selects(port.device, port.port)], facts, None)
    full_rate = _best_rate(chosen)
    good = [port for port in alike if port.active and (port.rate_gbit_per_s or full_rate) >= full_rate]
    poor = [port for port in alike if port not in good and port not in chosen and not _spare_socket(port, good)]
    gpus = facts.gpu_count or _USUAL_GPU_COUNT
    return poor if len(good) > len(chosen) or (len(good) > gpus and len(good) % gpus) else []


def gpu_switches_of(ports: list[Port], facts: NodeFacts) -> list[str | None]:
    """For each port, the root port of the PCIe switch that it shares with a GPU, if it shares one."""
    switches = set(_gpu_switches(facts))
    # By bus, since an SR-IOV function is on its adapter's.
    shared = {d.address[:-5]: d.root_port for d in facts.pci or [] if d.root_port in switches and d.kind != "gpu"}
    return [shared.get((port.pci_address or "")[:-5]) for port in ports]


def _gpu_switches(facts: NodeFacts) -> list[str]:
    return [gpu.root_port for gpu in facts.pci_devices("gpu") if gpu.root_port]


def _beside_gpus(ports: list[Port], facts: NodeFacts, count: int | None) -> list[Port]:
    """NCCL gives each GPU its nearest ports. Where most GPUs have some on their switch, the others serve storage."""
    switches = gpu_switches_of(ports, facts)
    near = [port for port, switch in zip(ports, switches, strict=True) if switch]
    gpus = _gpu_switches(facts)
    served = sum(switch in switches for switch in gpus)
    if 2 * served <= len(gpus) or (len(near) < (count or 0) and len(near) % len(gpus) == 0):
        return ports
    return near


def _last_on_their_switch(suspects: list[Port], good: list[Port], facts: NodeFacts, count: int | None) -> list[Port]:
    """A GPU whose switch has no working port needs the one that is there, however many work elsewhere."""
    switches = set(_gpu_switches(facts))
    if not suspects or (count and count < len(switches)):  # then not every GPU is meant to have one
        return []
    bare = switches.difference(gpu_switches_of(good, facts))
    likeliest_last = zip(reversed(gpu_switches_of(suspects, facts)), reversed(suspects), strict=True)
    return list({switch: port for switch, port in likeliest_last if switch in bare}.values())


def _one_switch_after_another(ports: list[Port], facts: NodeFacts) -> list[Port]:
    switches = gpu_switches_of(ports, facts)
    return [ports[i] for i in sorted(range(len(ports)), key=lambda i: switches[:i].count(switches[i]))]


def adapter_model(port: Port) -> tuple[str | None, str, bool]:
    """A Mellanox firmware version starts with the number of its chip. A bond has a rate and a job of its own."""
    return port.board, (port.firmware or "").partition(".")[0], "_bond" in port.device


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


def _condition(port: Port) -> tuple[object, ...]:
    return port.state, port.physical_state, port.rate_gbit_per_s


def _amid(port: Port, ports: list[Port], good: list[Port]) -> bool:
    return bool(good) and ports.index(good[0]) < ports.index(port) < ports.index(good[-1])


def _likeliest_first(ports: list[Port], good: list[Port]) -> list[Port]:
    """Several ports in the same condition more likely have another job, and one alone a fault."""
    suspects = [port for port in ports if port not in good]
    alike = Counter(map(_condition, suspects))
    return sorted(suspects, key=lambda p: (alike[_condition(p)], p.state != "INIT", not _amid(p, ports, good)))


def _take(suspects: list[Port], count: int, ports: list[Port], good: list[Port]) -> list[Port]:
    """One of several ports that work alike at a lower rate is no stand-in for a port that is gone."""
    taken, left = suspects[: max(count, 0)], suspects[max(count, 0) :]
    other_jobs = {(_condition(port), _amid(port, ports, good)) for port in left if port.active and good}
    return [port for port in taken if (_condition(port), _amid(port, ports, good)) not in other_jobs]


def _spare_socket(port: Port, good: list[Port]) -> bool:
    """The second port of a card often has no cable. Where both are cabled, the good ones show it."""
    cards = Counter(card(other) for other in good)
    return port.state == "DOWN" and card(port) in cards and max(cards.values()) == 1


def card(port: Port) -> str:
    return port.pci_address.partition(".")[0] if port.pci_address else port.device
