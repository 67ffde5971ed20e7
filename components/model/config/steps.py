"""The `steps` section of the configuration, which `compile` reads."""

from .kubernetes import Key, LabelValue, Toleration
from .section import Section


class Steps(Section):
    labels: dict[Key, LabelValue] = {}
    """For the pods of the pipeline's own steps."""
    node_selector: dict[Key, LabelValue] = {}
    """Where they run. They need no GPU."""
    tolerations: list[Toleration] = []
    """As in a pod."""
