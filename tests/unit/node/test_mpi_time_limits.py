"""How long nccl-tests may be silent before its first row. A slow link must not be taken for a hang."""

import pytest

from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.node.mpi.commands import Stretch
from nccl_sweep.components.node.mpi.transcript import Transcript
from tests.support.replaying import real_output

GIB = 1 << 30


def allowance_s(swept, warm_up=5, iterations=20, min_bytes=GIB):
    transcript = Transcript(Stretch(cells=[], min_bytes=min_bytes, max_bytes=GIB, factor=2), swept)
    opening = real_output("all_reduce-default").partition("out-of-place")[0].replace("graph: 0", "graph: 2")
    for line in opening.replace("iters: 1 iters: 20", f"iters: {warm_up} iters: {iterations}").splitlines():
        transcript.feed(line)
    return transcript.allowance_s()


def measured(size_bytes, time_s):
    return Measurement(collective="all_reduce", size_bytes=size_bytes, time_us=time_s * 1e6)


@pytest.mark.parametrize("iterations", [20, 200])
@pytest.mark.parametrize(("swept", "operation_s"), [([], 2), ([measured(GIB // 4, 4)], 16)])
def test_a_start_at_a_large_size_has_time_for_its_first_row(swept, operation_s, iterations):
    operations = 5 + 2 * (2 * iterations + 2)
    assert allowance_s(swept, iterations=iterations) > operations * operation_s


def test_a_longer_warm_up_from_the_options_is_allowed_for():
    assert allowance_s([], warm_up=100, min_bytes=8) > 100 * 4


def test_a_hang_on_a_fast_fabric_is_not_waited_for():
    assert allowance_s([measured(8, 1e-4), measured(GIB, 0.01)]) < 30


def test_nor_is_one_after_a_sweep_that_hung_early():
    hung = Measurement(collective="all_reduce", size_bytes=16, status="timeout")
    assert allowance_s([measured(8, 1e-4), hung]) < 30
