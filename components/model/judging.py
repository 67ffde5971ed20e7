"""The `history` and `floors` sections of the configuration."""

from .section import Section


class History(Section):
    pass


class Floor(Section):
    pass
