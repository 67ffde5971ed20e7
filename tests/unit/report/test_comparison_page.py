import dataclasses

import pytest

from nccl_sweep.components.analysis.analyze import analyze
from nccl_sweep.components.analysis.compare.sides import compare
from nccl_sweep.components.model.record import Site, write_record
from nccl_sweep.components.readers.runs import load_runs
from nccl_sweep.components.report.document import Charts
from nccl_sweep.components.report.files import write_page
from nccl_sweep.components.report.pages.comparison import comparison_page
from nccl_sweep.components.report.render.markdown import page_markdown
from nccl_sweep.components.report.render.terminal import print_page
from tests.support import runs
from tests.support.pages import summary_markdown
from tests.support.reading import Parsed, printed, viewed
from tests.support.report_records import large_record, record, sweep


def charts(page):
    return next(block for section in page.sections for block in section.blocks if isinstance(block, Charts)).charts


def of_samples(shared, **patterns):
    folder = shared / "samples/nccl-tests"
    named = {
        name: [run for path in sorted(folder.glob(glob)) for run in load_runs(path)] for name, glob in patterns.items()
    }
    return comparison_page(compare(named))


def test_every_form_opens_with_the_conclusion_and_keeps_names_as_text(tmp_path):
    name = "<script>$x$ [b](c) [/red]"
    page = comparison_page(compare({"new": [record(sweep(16))], name: [record(sweep(16, speed=0.5))]}))
    write_page(page, tmp_path, "comparison")
    html, markdown = (
        Parsed((tmp_path / "comparison.html").read_text()),
        viewed((tmp_path / "comparison.md").read_text()),
    )
    assert name in page.lead
    for text in (html.text, markdown.text, printed(print_page, page)):
        assert text.index(page.lead) < text.index("Slower at")
        assert "nccl, torch engine" in text
    assert not {"script", "a"} & {*html.tags, *markdown.tags}


def test_a_side_keeps_its_style_in_every_chart_and_its_ratio_has_an_interval():
    speeds, ratios, _ = charts(
        comparison_page(compare({"a": [record(sweep(16))], "b": [record(sweep(16, speed=0.5))]}))
    )
    (line,) = ratios.lines
    assert (line.label, line.style) == (speeds.lines[1].label, speeds.lines[1].style)
    assert line.points[-1].spread[0] < 0.5 < line.points[-1].spread[1] < 1


def test_only_a_side_whose_ceiling_has_a_source_gets_a_share_of_it():
    bare = record(sweep(32), nodes=list("abcd"), ranks=32)
    *_, shares = charts(comparison_page(compare({"known": [large_record(4)], "bare": [bare]})))
    assert [line.label for line in shares.lines] == ["known"]
    assert shares.lines[0].points[-1].y == pytest.approx(92, abs=3)


def test_a_side_on_a_shared_gpu_is_flagged():
    page = comparison_page(compare({"a": [record(sweep(16))], "b": [record(sweep(16), site=Site(shared_gpu=True))]}))
    assert page.notices[0].text.startswith("b: The ranks shared one GPU")


def test_frontera_tree_wins_small_sizes_and_ring_the_rest(shared):
    page = of_samples(shared, ring="frontera-ib-ring-8*", tree="frontera-ib-tree-8*")
    assert "64 KiB to 128 KiB (up to 2.5×) 512 KiB to 256 MiB (up to 2.5×)" in viewed(page_markdown(page)).text


def test_abci_opens_with_scaling(shared):
    page = of_samples(shared, **{f"n{count}": f"abci-ib-scaling-{count:02}*" for count in (2, 4, 8, 16)})
    (line,) = charts(page)[0].lines
    assert [(point.x, round(point.y)) for point in line.points] == [(2, 33), (4, 31), (8, 15), (16, 27)]


def test_every_public_sample_gives_a_readable_summary(shared):
    paths = [path for path in (shared / "samples/nccl-tests").iterdir() if path.suffix not in (".md", ".json")]
    assert len(paths) > 50
    for path in paths:
        run = analyze(load_runs(path)[0])
        text = viewed(summary_markdown(run)).text
        assert text.startswith(f"{run.verdict.upper()}: {path.name}")
        assert "nccl-tests engine" in text
        assert not {"None", "nan", "inf"} & set(text.split()), path.name


def test_a_ratio_between_rank_counts_is_said_to_be_of_bus_bandwidth():
    page = comparison_page(compare({"a": [record(sweep(16))], "b": [record(sweep(8), ranks=8)]}))
    assert charts(page)[1].title.startswith("Bus bandwidth against a")
    assert "even where an operation takes longer" in page_markdown(page)


def test_the_latency_floor_is_not_said_to_be_the_time_of_the_smallest_size():
    slow = [dataclasses.replace(m, time_us=m.time_us * 2) for m in sweep(16)]
    assert "Small messages take at best" in compare({"a": [record(sweep(16))], "b": [record(slow)]}).conclusion


def test_the_headline_the_tiles_and_the_prices_have_the_same_figures(tmp_path, invoke):
    for name, busbw in (("a", 340), ("b", 200)):
        write_record(
            runs.run(measurements=runs.sweep(busbw, sizes=runs.SIZES[:26]), cluster=name), tmp_path / f"{name}.json"
        )
    sides = [tmp_path / "a.json", tmp_path / "b.json"]
    assert invoke("compare", *sides, "--price=a=4", "--price=b=2", "--out", tmp_path).returncode == 0
    text = (tmp_path / "comparison.md").read_text()
    assert all(
        words in text
        for words in ("333 against 198 GB/s", "a: **333 GB/s**", "| b | 198 GB/s | 2 | 98.9 GB/s | 100% |")
    ), text
    assert [invoke("compare", *sides, f"--price={bad}").returncode for bad in ("c=1", "a=0", "a=2,5")] == [2] * 3
