"""The `command` and `training` sections of the configuration."""

from .section import Section


class Command(Section):
    pass


class Training(Section):
    pass
