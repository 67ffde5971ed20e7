"""From cells to command lines."""

import pytest

from nccl_sweep.components.core.nccl_tests.pacing import nccl_tests_cost_s
from nccl_sweep.components.core.protocol.job_spec import NcclTests
from nccl_sweep.components.core.types.cells import Cell
from nccl_sweep.components.core.types.collectives import round_size
from nccl_sweep.components.node.mpi.commands import mpi_environment, next_stretch, program_command

GRID = [8 << power for power in range(10)]


def cells(sizes, **fields):
    return [Cell(collective="all_gather", size_bytes=size, **fields) for size in sizes]


def test_a_stretch_asks_for_the_sizes_that_round_to_its_cells():
    rounded = [size for asked in GRID if (size := round_size("all_gather", asked, "float16", 6))]
    wanted = cells(rounded, dtype="float16")
    stretch = next_stretch([*wanted, *cells(rounded, algorithm="ring")], GRID, 2, 6)
    assert stretch.cells == wanted
    command = " ".join(program_command(stretch, "standard", True, ["-n", "7"]))
    assert command == "all_gather_perf -b 128 -e 4096 -f 2 -g 1 -d half -w 5 -n 20 -c 1 -G 2 -n 7"


def test_a_gap_or_a_repeat_needs_another_start():
    stretch = next_stretch(cells([1024, 64, 128, 128, 96]), GRID, 2, 2)
    assert [cell.size_bytes for cell in stretch.cells] == [64, 128]


def test_the_estimate_counts_each_start_and_both_placements():
    size = 10**9
    one_placement = nccl_tests_cost_s(cells([size]), "standard", False, 1)
    assert one_placement == pytest.approx(10 + 5 + 2 * 22, abs=0.1)
    both = cells([size]) + cells([size], in_place=False)
    assert nccl_tests_cost_s(both, "standard", False, 1) == one_placement
    assert nccl_tests_cost_s(both + cells([size], algorithm="ring"), "standard", False, 1) == 2 * one_placement


def test_plan_estimates_by_the_engine(invoke):
    small = ["sweep.engine=nccl-tests", "sweep.max_bytes=1K", "sweep.collectives=[all_reduce]"]
    small.append("sweep.algorithms=[ring, tree]")
    assert "about 30 s" in invoke("plan", *(f"--set={setting}" for setting in small)).stdout


def test_the_sites_choice_of_interfaces_replaces_the_default(tmp_path):
    settings = NcclTests(folder=None, mpirun=None, mpirun_options=["--mca", "btl_tcp_if_exclude", "lo"], options=[])
    site = {"OMPI_MCA_pml": "ucx", "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile"}
    environment = mpi_environment(site, tmp_path, "eth0", settings)
    assert (environment["OMPI_MCA_pml"], environment["OMPI_MCA_oob_tcp_if_include"]) == ("ucx", "eth0")
    assert not {"OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_orte_default_hostfile"} & environment.keys()
