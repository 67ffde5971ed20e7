import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

from nccl_sweep.components.analysis.compare.sides import compare, side_names
from nccl_sweep.components.analysis.merging import as_one_run
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.record import write_record
from nccl_sweep.components.report.pages.comparison import comparison_page
from nccl_sweep.components.report.render.markdown import page_markdown
from tests.support.runs import on_infiniband, run, sweep


def test_the_conclusion_is_drawn_from_default_settings_at_equal_node_count():
    big = run(0, sweep(100, nodes=8), scaling_measurements=sweep(200, purpose="scaling"))
    small = run(0, sweep(400, algorithm="ring") + sweep(300))
    comparison = compare({"big": [big], "small": [small]})
    assert comparison.conclusion.startswith("small is 50% faster than big for all_reduce on 4 nodes at 8 GiB")
    assert comparison.warnings == []
    scaling = comparison.scaling[0]
    assert [(point.node_count, round(point.busbw_gb_per_s)) for point in scaling.points] == [(4, 200), (8, 100)]


def test_a_share_is_shown_only_of_a_ceiling_that_has_a_source():
    comparison = compare({"known": [on_infiniband(sweep(190), rate=200)], "unknown": [run()]})
    known, unknown = (line.curve.ceiling for line in comparison.panels[0].lines)
    assert (round(known.share, 2), unknown) == (0.95, None)
    assert "ceiling" not in comparison.conclusion


def test_noise_is_not_a_difference_and_repeats_narrow_the_interval():
    rng = random.Random(0)
    sides = {name: [run(night, sweep(rng=rng)) for night in range(8)] for name in "ab"}
    repeated, single = compare(sides), compare({name: runs[:1] for name, runs in sides.items()})
    assert "cannot be told apart" in repeated.conclusion
    narrow, wide = (comparison.panels[0].lines[1] for comparison in (repeated, single))
    assert (narrow.uncertainty, wide.uncertainty) == ("repeats", "assumed")
    assert sum(ratio.low <= 1 <= ratio.high for ratio in narrow.ratios) >= 28
    assert narrow.ratios[-1].high / narrow.ratios[-1].low < wide.ratios[-1].high / wide.ratios[-1].low


def test_it_warns_where_runs_are_unlike_and_lists_what_differs():
    other = run(0, sweep(dtype="bfloat16"), engine="nccl-tests", software=Software(settings={"NCCL_IB_TC": "96"}))
    comparison = compare({"a": [run()], "b": [other]})
    assert "Not like for like: the engine is torch in a, nccl-tests in b." in comparison.warnings
    assert any("element type" in warning for warning in comparison.warnings)
    rows = {row.what: row.values for row in comparison.differences}
    assert rows == {"engine": ["torch", "nccl-tests"], "NCCL_IB_TC": [None, "96"]}


def test_different_collectives_have_no_winner():
    comparison = compare({"a": [run()], "b": [run(0, sweep(100, collective="all_gather"))]})
    assert "no side can be called faster" in comparison.conclusion
    assert comparison.panels[0].lines[1].ratios == []


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        (["frontera-ib-*-8node-rep1.out"], "ring is 14% faster than tree"),
        (["alps-v2.17-fabric-*"], "fabric-on is 22.6 times as fast as fabric-off"),
        (["abci-ib-scaling-*"], "8 nodes is out of line"),
        (["polaris-*"], "setting5, setting3 and setting4 are the fastest"),
        (["aws-efa-p5-tag-output.log", "gcp-tcpxo-a3mega-slurm-*"], "aws-efa-p5-tag-output is 41% faster than gcp"),
    ],
)
def test_real_samples_tell_their_story(shared, invoke, patterns, words):
    files = [path for pattern in patterns for path in sorted((shared / "samples/nccl-tests").glob(pattern))]
    assert words in json.loads(invoke("compare", *files, "--json").stdout)["conclusion"]


def test_the_command_writes_a_page_and_takes_runs_of_one_name_as_repeats(invoke, tmp_path):
    paths = [tmp_path / f"{index}.json" for index in range(3)]
    for night, (path, busbw) in enumerate(zip(paths, (380, 378, 100), strict=True)):
        write_record(run(night, sweep(busbw)), path)
    result = invoke("compare", *paths, *("--name", "<new>") * 2, "--name", "old", "--out", tmp_path / "page")
    assert "<new> is 3.8 times as fast as old" in result.stdout
    assert "&lt;new&gt; is 3.8 times" in (tmp_path / "page/comparison.html").read_text()
    for arguments in ([paths[0]], [*paths, "--name", "a"], [paths[0], tmp_path / "absent"]):
        assert invoke("compare", *arguments).returncode == 2


@pytest.mark.parametrize(("scatter", "words"), [(0.01, "50% faster"), (0.8, "cannot be told apart")])
def test_a_single_run_is_no_surer_than_its_own_samples(scatter, words):
    def side(busbw):
        return [run(0, [replace(m, time_stdev_us=scatter * m.time_us, samples=6) for m in sweep(busbw)])]

    assert words in compare({"a": side(200), "b": side(300)}).conclusion


@pytest.mark.parametrize(
    ("speeds", "start", "behind"),
    [
        ((100, 400, 200), "b is the fastest", ["c gets 200 GB/s (50%)", "a gets 100 GB/s (25%)"]),
        ((100, 400, 398), "b and c are the fastest", ["a gets 100 GB/s (25%)"]),
        ((399, 400, 398), "b, a and c cannot be told apart", []),
    ],
)
def test_three_sides_are_ranked(speeds, start, behind):
    conclusion = compare({name: [run(0, sweep(speed))] for name, speed in zip("abc", speeds, strict=True)}).conclusion
    assert conclusion.startswith(start) and all(words in conclusion for words in behind), conclusion


def test_other_node_counts_show_scaling_and_the_count_that_is_out_of_line():
    comparison = compare({str(n): [run(0, sweep(speed, nodes=n))] for n, speed in ((2, 400), (4, 100), (8, 300))})
    assert "this shows scaling, and not which side is faster" in comparison.conclusion
    assert re.findall(r"(\d) nodes is out of line", comparison.conclusion) == ["4"]
    shares = re.findall(r"\| +(\d+)% +\|", page_markdown(comparison_page(comparison)))
    assert {"100", "25", "75"} <= set(shares)


def test_a_forced_side_is_not_what_a_job_would_get():
    comparison = compare({"a": [run()], "b": [run(0, sweep(algorithm="tree"))]})
    assert any("NCCL was not left to choose in b" in warning for warning in comparison.warnings)


def test_long_file_names_lose_what_they_share():
    def names(*middles):
        paths = [Path(f"all_reduce_perf-prod-east-{middle}-2025-nightly.log") for middle in middles]
        return side_names(paths, [[run(cluster=None)]] * len(paths))

    assert (names("before", "after"), names("a", "b")) == (["before", "after"], ["east-a", "east-b"])


def test_runs_in_one_file_on_the_same_ranks_are_one_sweep():
    records = [run(0, sweep(collective=name), source="a.log") for name in ("all_reduce", "all_gather")]
    records[1].complete = False
    merged = as_one_run([*records, run(0, sweep(nodes=2), source="a.log")])
    assert ({m.collective for m in merged.measurements}, merged.complete) == ({"all_reduce", "all_gather"}, False)
    assert [len(group.nodes) for group in merged.groups()] == [4, 2]
