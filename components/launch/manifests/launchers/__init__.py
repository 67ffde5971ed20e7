"""The Kubernetes launchers. Each wraps the worker's pod template in a workload that tells every agent its node rank.

To add one, add its name to `LauncherName` in model/config, and write a file of that name here that defines
`LAUNCHERS`. Names that differ only after a hyphen, such as mpijob and mpijob-v1alpha2, share a file.
"""

from importlib import import_module
from typing import get_args

from ....model.config import LauncherName
from .base import LauncherSpec

LAUNCHERS: dict[str, LauncherSpec] = {
    name: import_module(f"{__name__}.{name.partition('-')[0]}").LAUNCHERS[name]
    for name in get_args(LauncherName)
    if name != "local"
}
