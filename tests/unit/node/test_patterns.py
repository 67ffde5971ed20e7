"""The known values must expose every way in which a collective goes wrong."""

import pytest
import torch

from nccl_sweep.components.core.types.collectives import ELEMENT_BYTES
from nccl_sweep.components.node.ranks.operations import Place, tables
from nccl_sweep.components.node.ranks.patterns import UNWRITTEN, contributions, count_wrong, fill, rows

DTYPES = [getattr(torch, name) for name in ELEMENT_BYTES]
CPU = torch.device("cpu")


def filled(table, elements):
    buffer = torch.empty(elements, dtype=table.dtype)
    fill(buffer, table)
    return buffer


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("ranks", [2, 31, 1024])
def test_sums_are_exact_in_the_type_and_need_every_rank(dtype, ranks):
    table = contributions(ranks, dtype)
    running = torch.zeros(table.shape[1], dtype=dtype)
    for row in table.flip(0).to(dtype):
        running += row
    assert running.tolist() == table.sum(0).tolist()
    assert (running != UNWRITTEN).all()
    assert (table != 0).any(dim=1).all()
    assert len(table.unique(dim=0)) == ranks


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shift", [1, 4, 128, 4096, 65536])
def test_a_misplaced_chunk_shows(dtype, shift):
    table = rows(torch.tensor([3]), dtype)
    buffer = filled(table, 200_000)
    assert count_wrong(buffer, table, 10_000) == 0
    buffer[shift : shift + 64] = buffer[:64].clone()
    assert count_wrong(buffer, table, 10_000) > 55


@pytest.mark.parametrize("index", [0, 2038, 2039, 49_999, 50_000, 199_999])
def test_one_element_is_counted_once_wherever_it_is(index):
    table = rows(torch.arange(4), torch.float32)
    buffer = filled(table, 200_000)
    buffer[index] = float("nan")
    assert count_wrong(buffer, table, 20_000) == 1


@pytest.mark.parametrize("collective", ["reduce_scatter", "alltoall", "sendrecv"])
def test_no_rank_would_accept_anothers_result(collective):
    due = [tables(collective, Place(rank, 4, torch.float32, CPU))[1] for rank in range(4)]
    result = filled(due[0], 16)
    assert [count_wrong(result, table, 1 << 20) for table in due] == [0, 16, 16, 16]
