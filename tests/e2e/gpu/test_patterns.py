import pytest

from nccl_sweep.components.node.ranks.cuda import Gpu
from nccl_sweep.components.node.ranks.patterns import PERIOD, Span, moved

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("elements", [1, 2040, 600_001])
def test_the_kernel_writes_the_rows_and_counts_each_wrong_element(dtype, elements):
    gpu, table = Gpu(0), moved(range(3), dtype)
    width = table.element_bytes
    whole = gpu.allocate((3 * elements + 1) * width)
    span = Span(whole.address, 3 * elements * width)
    gpu.fill(span, table)
    parts = ((row * (elements // PERIOD + 1))[: elements * width] for row in table.rows)
    assert gpu.read(whole) == b"".join(parts) + bytes(width)
    assert gpu.count_wrong(span, table) == 0
    for index in (0, 3 * elements - 1):
        gpu.clear(Span(span.address + index * width, width))
    assert gpu.count_wrong(span, table) == 2
    gpu.free(whole)
