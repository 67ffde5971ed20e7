"""A phase."""

from ..gang import Gang


async def soak(gang: Gang) -> None:
    pass
