import pytest

from nccl_sweep.components.core.nccl_log.tuning_log import parse_choices, too_old_for, with_choice
from nccl_sweep.components.core.types.cells import Measurement


def observed(line, **cell):
    fields = {"collective": "all_reduce", "size_bytes": 4096, "ranks": 4, "time_us": 9.0, "busbw_gb_per_s": 1.0, **cell}
    return with_choice(Measurement(**fields), parse_choices([f"a:1:1 [0] NCCL INFO {line}"]))


@pytest.mark.parametrize(
    ("line", "collective", "ran"),
    [
        ("4096 Bytes -> Algo 0 proto 1 time 12.5", "all_reduce", ("tree", "ll128")),
        ("AllGather: 4096 Bytes -> Algo 6 proto 2 time 12.5", "all_gather", ("pat", "simple")),
        ("AllGather: 1024 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}", "all_gather", ("ring", "ll")),
        (
            "AllReduce: 4096 Bytes -> Algo NVLS_TREE proto SIMPLE channel{Lo..Hi}={0..7}",
            "all_reduce",
            ("nvlstree", "simple"),
        ),
        ("AllReduce: 2048 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}", "all_reduce", (None, None)),
        ("Reduce: 4096 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..0}", "all_reduce", (None, None)),
        ("4096 Bytes -> Algo 1 proto 0 time 12.5", "alltoall", (None, None)),
    ],
)
def test_each_releases_line_is_matched_to_its_cell(line, collective, ran):
    m = observed(line, collective=collective)
    assert (m.observed_algorithm, m.observed_protocol) == ran
    assert (m.status, m.unconfirmed) == ("ok", False)


def test_a_silent_fall_back_keeps_no_figure_under_the_name_asked_for():
    m = observed("AllReduce: 4096 Bytes -> Algo 1 proto 2 time 1.0", algorithm="nvls")
    assert (m.status, m.reason) == ("unsupported", "NCCL ran Ring/Simple instead")
    assert (m.time_us, m.busbw_gb_per_s, m.observed_algorithm) == (None, None, "ring")


def test_a_choice_that_the_log_does_not_show_is_unconfirmed():
    m = observed("Init COMPLETE", algorithm="tree")
    assert (m.status, m.unconfirmed) == ("ok", True)


def test_a_name_that_this_release_would_ignore_is_not_tried():
    assert too_old_for("pat", "2.21.5") == "PAT needs NCCL 2.23, and this is 2.21.5"
    assert too_old_for("pat", "2.23.4") is too_old_for("ring", "2.8.0") is too_old_for("pat", None) is None


def test_a_real_log(shared):
    choices = parse_choices((shared / "samples/one-gpu/torch-2rank-tuning-debug.log").read_text().splitlines())
    assert ("AllReduce", 4096, "ring", "simple") in {
        (c.function, c.logged_bytes, c.algorithm, c.protocol) for c in choices
    }
