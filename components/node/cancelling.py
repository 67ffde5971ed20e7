"""Ending a task for certain."""

import asyncio
from typing import Any


async def cancel(task: "asyncio.Task[Any]") -> None:
    """Before Python 3.12, asyncio.wait_for swallows a cancellation that comes just as its result does."""
    while task.cancel():
        await asyncio.wait([task], timeout=2)
