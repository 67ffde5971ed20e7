"""The `search`, `acceptance` and `tuning` sections of the configuration."""

from .section import Section


class Search(Section):
    pass


class Acceptance(Section):
    pass


class Tuning(Section):
    pass
