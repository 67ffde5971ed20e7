"""The policy of Google's configuration checker, which ends a job whose settings differ from those it enforces."""

import re
from collections.abc import Mapping
from pathlib import Path

from .sysfs import read

_POLICY = "/usr/local/gib/configs/guest_config.txtpb"


def enforced_settings(environment: Mapping[str, str]) -> dict[str, str]:
    if environment.get("NCCL_SHIMNET_SHIM_LAYERS") == "UNUSED":
        return {}
    text = read(Path(environment.get("NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE") or _POLICY)) or ""
    entries = re.findall(r"env_var\s*:?\s*\{([^}]*)\}", re.sub(r"(?m)^\s*#.*", "", text))
    fields = (dict(re.findall(r'(\w+)\s*:\s*"([^"]*)"', entry)) for entry in entries if "POLICY_ENFORCED" in entry)
    return {entry["name"]: entry.get("value", "") for entry in fields if "name" in entry}
