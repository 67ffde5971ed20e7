"""The known values must expose every way in which a collective goes wrong."""

import pytest
import torch

from nccl_sweep.components.core.types.collectives import ELEMENT_BYTES
from nccl_sweep.components.node.ranks.patterns import HostMemory, Span, contribution, moved, pack, tables


def span(buffer):
    return Span(buffer.data_ptr(), buffer.nbytes)


def filled(table, dtype, elements):
    buffer = torch.empty(elements, dtype=getattr(torch, dtype))
    HostMemory().fill(span(buffer), table)
    return buffer


def count_wrong(buffer, table):
    return HostMemory().count_wrong(span(buffer), table)


@pytest.mark.parametrize("dtype", ELEMENT_BYTES)
@pytest.mark.parametrize("ranks", [2, 31, 1024])
def test_sums_are_exact_in_the_type_and_need_every_rank(dtype, ranks):
    rows = [pack(contribution(rank, ranks, dtype), dtype) for rank in range(ranks)]
    running = sum(torch.frombuffer(bytearray(row), dtype=getattr(torch, dtype)) for row in reversed(rows))
    assert count_wrong(running, tables("all_reduce", dtype, 0, ranks)[1]) == 0
    assert (running != 0).all()
    assert all(map(any, rows)) and len(set(rows)) == ranks


@pytest.mark.parametrize("dtype", ELEMENT_BYTES)
@pytest.mark.parametrize("shift", [1, 4, 128, 4096, 65536])
def test_a_misplaced_chunk_shows(dtype, shift):
    table = moved([3], dtype)
    buffer = filled(table, dtype, 200_000)
    assert count_wrong(buffer, table) == 0 and (buffer != 0).all()
    buffer[shift : shift + 64] = buffer[:64].clone()
    assert count_wrong(buffer, table) > 55


@pytest.mark.parametrize("index", [0, 2038, 2039, 299_999, 300_000, 1_199_999])
def test_one_element_is_counted_once_wherever_it_is(index):
    table = moved(range(4), "float32")
    buffer = filled(table, "float32", 1_200_000)
    buffer[index] = float("nan")
    assert count_wrong(buffer, table) == 1


@pytest.mark.parametrize("collective", ["reduce_scatter", "alltoall", "sendrecv"])
def test_no_rank_would_accept_anothers_result(collective):
    due = [tables(collective, "float32", rank, 4)[1] for rank in range(4)]
    result = filled(due[0], "float32", 16)
    assert [count_wrong(result, table) for table in due] == [0, 16, 16, 16]
