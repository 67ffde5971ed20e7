import pytest

from nccl_sweep.components.core.sweep.grid import grid_cells
from nccl_sweep.components.core.sweep.pacing import DEPTHS, Pace, batch_size, direct_pace, rounds_wanted, warm_up_bytes
from nccl_sweep.components.model.config.sweep import Sweep

ALGORITHMS = "default,ring,tree,nvls,nvlstree,collnetdirect,collnetchain,pat"


def cells(backend="nccl", ranks=8, **sweep):
    return grid_cells(
        Sweep(**{"min_bytes": "1M", "max_bytes": "1M", "placements": "in_place", **sweep}).grid(), backend, ranks
    )


@pytest.mark.parametrize(
    ("collective", "algorithms"),
    [
        ("all_reduce", "default ring tree nvls nvlstree collnetdirect collnetchain"),
        ("all_gather", "default ring nvls collnetdirect pat"),
        ("broadcast", "default ring"),
        ("alltoall", "default"),
    ],
)
def test_what_nccl_does_not_have_is_left_out(collective, algorithms):
    planned = cells(collectives=collective, algorithms=ALGORITHMS, protocols="default,ll,ll128,simple")
    assert {cell.algorithm for cell in planned} == set(algorithms.split())
    assert {cell.algorithm for cell in planned if cell.protocol in ("ll", "ll128")} <= {"default", "ring", "tree"}
    assert (collective == "alltoall") == ({cell.protocol for cell in planned} == {"default"})


def test_ll128_is_not_forced_unless_asked_for():
    assert {cell.protocol for cell in cells()} == {"default"}


def test_combinations_replace_the_cross_product():
    planned = cells(combinations="default, Tree/LL")
    assert [(cell.algorithm, cell.protocol) for cell in planned] == [("default", "default"), ("tree", "ll")]


@pytest.mark.parametrize(("backend", "ranks"), [("gloo", 2), ("nccl", 1)])
def test_without_a_choice_nothing_is_forced(backend, ranks):
    assert [cell.algorithm for cell in cells(backend, ranks, algorithms="ring,tree")] == ["default"]


def test_sizes_round_as_in_nccl_tests_and_empty_ones_are_left_out():
    planned = cells(
        ranks=3, collectives="all_gather", algorithms="ring", placements="in_place", min_bytes=8, max_bytes=256
    )
    assert [cell.size_bytes for cell in planned] == [48, 96, 240]


def test_a_stable_cell_ends_early_and_a_noisy_one_at_its_budget():
    depth = DEPTHS["standard"]
    assert rounds_wanted(depth, [100, 101, 100], Pace("host", 15)) == 0
    assert rounds_wanted(depth, [100, 150, 100], Pace("host", 15)) > 0
    assert rounds_wanted(depth, [100, 150] * 50, Pace("host", 15)) == 0
    assert rounds_wanted(depth, [1e6, 2e6, 1e6], Pace("host", 1)) == 1
    assert rounds_wanted(depth, [1e6, 2e6] * 3, Pace("host", 1)) == 0
    assert rounds_wanted(DEPTHS["thorough"], [100, 100, 100], Pace("host", 15)) == 6


@pytest.mark.parametrize(
    ("time_us", "rooted", "pace"),
    [
        (199, False, ("loop", 20, 3)),
        (300, False, ("loop", 20, 2)),
        (301, False, ("marks", 5, 3)),
        (3999, False, ("marks", 1, 3)),
        (4000, False, ("marks", 1, 2)),
        (301, True, ("loop", 20, 2)),
        (2500, True, ("loop", 20, 2)),
        (2501, True, ("marks", 3, 2)),
    ],
)
def test_short_operations_get_the_loop_of_nccl_tests_and_long_ones_two_samples(time_us, rooted, pace):
    assert direct_pace(time_us, rooted, 64 << 20) == pace


def test_a_large_broadcast_on_a_fast_link_needs_no_loop():
    assert direct_pace(600, True, 128 << 20) == ("marks", 5, 3)
    assert direct_pace(300, True, 128 << 20) == ("loop", 20, 2)


def test_two_long_samples_stand_if_they_agree():
    samples = ([1e5, 1.12e5], [1e5, 1.14e5], [1e5, 1.2e5, 1.1e5, 1.1e5], [1e5, 2e5] * 2, [1e5, 2e5] * 3)
    assert [rounds_wanted(DEPTHS["standard"], own, Pace("marks", 1, 2)) for own in samples] == [0, 1, 0, 1, 0]
    assert rounds_wanted(DEPTHS["quick"], [105, 106], Pace("loop", 20, 2)) == 1  # they were shorter than expected


def test_quick_operations_are_batched():
    assert batch_size(0) == batch_size(1) > batch_size(100) > batch_size(1e6) == 1


@pytest.mark.parametrize(
    ("earlier_us", "expected"),
    [
        ({1 << 20: 800, 2 << 20: 1600, 4 << 20: 3200, 8 << 20: 6400}, 2 << 20),
        ({1 << 20: 300, 2 << 20: 600, 4 << 20: 1200}, None),  # an eighth is over sooner than a batch
        ({64: 5000, 512 << 10: 90_000}, None),  # slow, but small enough to pass in a link's burst
        ({}, None),
    ],
)
def test_a_long_operation_is_led_in_by_an_earlier_size(earlier_us, expected):
    assert warm_up_bytes(16 << 20, earlier_us) == expected
