"""The versions and settings that produced a run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .credentials import CARRIER_PREFIX, SECRET_NAME, is_secret

_COMMUNICATION = re.compile(r"(NCCL|RCCL|TORCH_NCCL|GLOO|FI|OFI_NCCL|UCX|RDMAV|SHARP|CUDA_DEVICE|OMPI_MCA)_\w+")
# Vendors' images set the first to a version that torch may not load; the second differs from run to run.
_NOT_SETTINGS = ("NCCL_VERSION", "NCCL_DEBUG_FILE")


@dataclass(frozen=True, kw_only=True)
class Software:
    """What was really loaded, as far as the ranks and NCCL's log tell."""

    nccl_sweep: str | None = None
    image: str | None = None
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    driver: str | None = None
    gpu: str | None = None
    nccl: str | None = None  # such as 2.28.9
    nccl_library: str | None = None  # the file
    nccl_tests: str | None = None
    transport: str | None = None  # ib, roce, efa, tcpxo, socket, ...
    net_plugin: str | None = None
    tuner: str | None = None
    gpudirect: bool | None = None
    settings: dict[str, str] = field(default_factory=dict)  # see communication_settings


def communication_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The only variables that may be recorded. An environment holds credentials too, so this is an allow-list."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if _COMMUNICATION.fullmatch(name)
        and name not in _NOT_SETTINGS
        and not (SECRET_NAME.search(name) or is_secret(name, value))
    }


def release(version: str | None) -> tuple[int, ...] | None:
    """(2, 28, 9) from `2.28.9+cuda13.0`."""
    match = re.match(r"\d+(\.\d+)+", version or "")
    return tuple(map(int, match[0].split("."))) if match else None


def without_secrets(text: str, environment: Mapping[str, str]) -> str:
    """For output that may have printed its environment: hide the values of the variables that are secrets."""
    for name, value in sorted(
        environment.items(), key=lambda item: (-len(item[1]), item[0].startswith(CARRIER_PREFIX))
    ):
        if len(value) >= 6 and value in text and is_secret(name, value):
            text = text.replace(value, "[secret]" if name.startswith(CARRIER_PREFIX) else f"[{name}]")
    return text
