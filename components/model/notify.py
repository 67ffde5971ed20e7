"""The `notify` section of the configuration."""

from .section import Section


class Notify(Section):
    pass
