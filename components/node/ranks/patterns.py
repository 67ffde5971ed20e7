"""Known values to send, and the check of what arrived.

Each rank has a row of pseudo-random whole numbers, repeated along its buffer. The row's length is a prime, so a chunk
that lands in the wrong place meets other values. Every rank's values differ, so a contribution that is missing,
doubled or from the wrong rank shows. Sums stay whole numbers that the type holds exactly, in any order of adding.
"""

import torch

PERIOD = 2039
UNWRITTEN = 0  # no row that travels holds it, and no sum is it

# The largest whole number up to which each type is exact; wide types stop where the hash does.
_EXACT = {torch.bfloat16: 256, torch.float16: 2048, torch.int8: 127, torch.uint8: 255}
_EXACT_WIDE = 1 << 24


def rows(sources: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A row for each source, for collectives that only move data."""
    return (1 + _hash(sources) % _EXACT.get(dtype, _EXACT_WIDE)).to(dtype)


def contributions(ranks: int, dtype: torch.dtype) -> torch.Tensor:
    """A row for each rank, for collectives that add. Kept as int64, to be summed before it is narrowed."""
    limit, sources = _EXACT.get(dtype, _EXACT_WIDE), torch.arange(ranks)
    # With more ranks than a narrow type can count, they take turns: each adds to one element in `turns`.
    turns = -(-ranks * 4 // limit)
    values = 1 + _hash(sources) % (limit // -(-ranks // turns))
    return values * ((sources[:, None] + torch.arange(PERIOD)) % turns == 0)


def _hash(sources: torch.Tensor) -> torch.Tensor:
    mixed = (sources[:, None] * PERIOD + torch.arange(PERIOD) + 1) % 0x7FFFFFFF
    for multiplier in (0x2C1B3C6D, 0x297A2D39):
        mixed = mixed * multiplier & 0xFFFFFFFF
        mixed ^= mixed >> 15
    return mixed


def fill(buffer: torch.Tensor, table: torch.Tensor) -> None:
    """Split the buffer into one part for each row of the table, and repeat the row along its part."""
    for piece, values in _pieces(buffer, table, buffer.numel()):
        piece.copy_(values)


def count_wrong(buffer: torch.Tensor, table: torch.Tensor, scratch_bytes: int) -> int:
    """The elements that differ from what `fill` would write. Compared on the device, a piece at a time."""
    wrong = 0
    for piece, values in _pieces(buffer, table, scratch_bytes):
        differs = piece != values
        if differs.any():  # counting widens to int64, so it is done in small parts and only when there is need
            wrong += sum(int(part.sum()) for part in differs.flatten().split(max(1, scratch_bytes // 16)))
        del differs
    return wrong


def _pieces(buffer: torch.Tensor, table: torch.Tensor, most_elements: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    parts = buffer.view(len(table), -1)
    repeats, rest = divmod(parts.shape[1], PERIOD)
    pieces = [(parts[:, repeats * PERIOD :], table[:, :rest])] if rest else []
    if repeats:
        whole = parts[:, : repeats * PERIOD].unflatten(1, (repeats, PERIOD))
        pieces += [(piece, table[:, None]) for piece in whole.split(max(1, most_elements // table.numel()), dim=1)]
    return pieces
