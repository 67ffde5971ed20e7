"""The `kubernetes` section of the configuration."""

from .section import Section


class Kubernetes(Section):
    pass
