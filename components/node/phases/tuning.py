"""A phase."""

from ..gang import Gang


async def tune(gang: Gang) -> None:
    pass
