"""A phase."""

from ..gang import Gang


async def locate(gang: Gang) -> None:
    pass
