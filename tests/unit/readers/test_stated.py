"""What the user says about nccl-tests output, and pastes that show only a part of it."""

import json
import re

import pytest

from tests.conftest import ROOT
from tests.support.nccl_tests_output import run

CASES = ROOT / "tests/data/cases"
PASTE = (CASES / "nodes-given-by-flag.txt").read_text()  # of 96 ranks, without Rank lines
WHOLE = (CASES / "h200-two-nodes.txt").read_text()


@pytest.fixture
def ask(invoke, tmp_path):
    def ask(text, *options, verb="analyze"):
        (tmp_path / "job.out").write_text(text)
        done = invoke(verb, tmp_path / "job.out", *options, "--json")
        return json.loads(done.stdout) if done.stdout else done.stderr

    return ask


def test_the_ranks_follow_from_the_nodes_and_the_figures(ask):
    record = ask(PASTE, "--set", "nodes=12", "--set", "cluster=prod", "--date", "2026-03-31")
    assert (record["ranks"], record["cluster"], record["started_at"]) == (96, "prod", "2026-03-31T00:00:00Z")


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (PASTE, ["--set", "nodes=2"], "do not fit 2 nodes"),
        (WHOLE, ["--set", "nodes=4"], "shows 2 nodes"),
        (PASTE, ["--date", "last week"], "is not a date"),
        (PASTE, ["--date", "2026-01-01"] * 2, "once for each"),
        ("export NCCL_ALGO=Tree\n" + PASTE, ["--set", "env.NCCL_ALGO=Ring"], "shows NCCL_ALGO=Tree"),
    ],
    ids=range(5),
)
def test_a_word_that_the_output_contradicts_is_refused(ask, text, options, words):
    assert words in ask(text, *options)


@pytest.mark.parametrize(
    ("above", "options"),
    [
        ("export NCCL_ALGO=Ring\nexport NCCL_PROTO=LL\n", []),
        ("", ["--set", "env.NCCL_ALGO=Ring", "--set", "env.NCCL_PROTO=LL"]),
        ("", ["--set", "sweep.algorithms=[ring]", "--set", "sweep.protocols=[ll]"]),
    ],
)
def test_a_forced_choice_counts(ask, above, options):
    (record,) = ask(above + PASTE, *options, verb="import")
    assert {(m["algorithm"], m["protocol"]) for m in record["measurements"]} == {("ring", "ll")}


@pytest.mark.parametrize("dated", [False, True])
def test_old_logs_make_a_history_in_their_order(invoke, tmp_path, dated):
    files = [tmp_path / f"night-{night}.out" for night in range(7, 13)]
    for night, file in enumerate(files):
        file.write_text(PASTE.replace("2984.6", f"2984.{night}"))
    dates = [f"--date=2026-03-{20 - night}" for night in range(6)] * dated
    options = ["--set", "cluster=prod", "--set", "nodes=12", "--out", tmp_path / "history", "--json", *dates]
    run_ids = [record["run_id"] for record in json.loads(invoke("import", *files, *options).stdout)]
    trend = json.loads(invoke("history", tmp_path / "history", "--json").stdout)
    assert (trend["cluster"], [run["run_id"] for run in trend["runs"]]) == ("prod", run_ids[:: -1 if dated else 1])


def test_a_pasted_baseline_has_the_runs_nodes(ask, tmp_path):
    (tmp_path / "before.out").write_text(PASTE.replace("2984.6", "2984.7"))
    assert ask(PASTE, "--set", "nodes=12", "--baseline", tmp_path / "before.out")["assessment"]["baseline_runs"] == 1


@pytest.mark.parametrize(
    ("kept", "count", "codes"), [(8, 5, []), (9, 5, []), (11, 5, ["rows-unreadable"]), (12, 10, [])]
)
def test_a_paste_that_lacks_its_right_side_gives_what_it_holds(ask, kept, count, codes):
    lines = [line if "#" in line else " ".join(line.split()[:kept]) for line in PASTE.splitlines()]
    (record,), (whole,) = ask("\n".join(lines), verb="import"), ask(PASTE, verb="import")
    cells, every = ([m | {"wrong": None} for m in one["measurements"]] for one in (record, whole))
    assert len(cells) == count and all(cell in every for cell in cells)
    assert [finding["code"] for finding in record["findings"]] == codes


def test_a_size_that_lost_its_first_digits_is_not_taken_for_a_small_one(ask):
    (record,) = ask(PASTE[PASTE.index("870912") :], verb="import")
    assert min(m["size_bytes"] for m in record["measurements"]) == 1 << 30
    assert [finding["code"] for finding in record["findings"]] == ["rows-unreadable"]


@pytest.mark.parametrize(("end", "complete"), [("# Avg", True), ("# Out of", True), ("17179869184   ", False)])
def test_a_run_is_complete_once_it_has_its_last_size(ask, end, complete):
    assert ask(WHOLE[: WHOLE.index(end)])["complete"] == complete


def test_a_log_is_not_judged_against_itself(ask):
    text, options = (CASES / "p5-published.txt").read_text(), ["--set", "machine=p5", "--set", "nodes=2"]
    other = text.replace("443.72", "443.71").replace("479.28", "479.27").replace("487.09", "487.08")
    codes = [[finding["code"] for finding in ask(one, *options)["findings"]] for one in (text, other)]
    assert ["below-published" in own for own in codes] == [False, True]


def test_a_file_keeps_the_run_id_that_earlier_releases_gave_it(ask):
    assert ask(WHOLE, "--set", "cluster=prod")["run_id"] == "import-ca03f331cf60"


def test_a_rack_at_its_nics_speed_has_fallen_off_nvlink_unless_that_was_meant(ask):
    text = (CASES / "gb200-rack-without-nvlink.txt").read_text()
    ports = ["--set", "expect.rdma_ports=4", "--set", "expect.rdma_rate_gbit_per_s=400"]
    assert [f["code"] for f in ask(text, *ports)["findings"] if f["status"] != "unknown"] == ["nvlink-unused"]
    assert ask(text)["verdict"] == "fail"
    assert ask(text, *ports, "--set", "env.NCCL_MNNVL_ENABLE=0")["assessment"]["rating"] == "good"


@pytest.mark.parametrize(
    ("nodes", "gpu", "busbw"),
    [
        (18, "GB200", (758, 835)),
        (16, "GB200", (820, 897, 924)),
        (18, "GB300", (936,)),
        (36, "GB200", (680, 793, 810)),
        (360, "GB200", (287, 381, 406)),
    ],
)
def test_published_healthy_racks_pass(ask, nodes, gpu, busbw):
    """The figures of CoreWeave, Oracle and Azure, at 2, 8 and 16 GiB. Azure's very 937 would be its own yardstick."""
    ranks = 4 * nodes
    lines = [f"Rank {rank} Pid 1 on n{rank // 4} device 0 [0x01] NVIDIA {gpu}" for rank in range(ranks)]
    for gib, rate in zip((2, 8, 16) if busbw[1:] else (16,), busbw, strict=False):
        algbw = rate / (2 * (ranks - 1) / ranks)
        figures = f"{(gib << 30) / algbw / 1e3:.1f} {algbw:.2f} {rate:.2f} 0 "
        lines.append(f"{gib << 30} {gib << 28} float sum -1 {figures * 2}")
    record = ask(
        "\n".join([*lines, "# Out of bounds values : 0 OK"]),
        "--set",
        "expect.rdma_ports=4",
        "--set",
        "expect.rdma_rate_gbit_per_s=400",
    )
    assert (record["verdict"], record["assessment"]["rating"]) == ("pass", "good" if nodes <= 18 else "unknown")


def test_the_log_around_a_table_gives_the_releases(ask):
    lines = "NCCL version 2.27.5+cuda12.9\na:1:1 [0] NCCL INFO NET/OFI Using aws-ofi-nccl 1.16.2\n"
    software = ask("\n".join(run()).replace("# Using devices", f"{lines}# Using devices"))["software"]
    assert (software["nccl"], software["net_plugin"]) == ("2.27.5", "aws-ofi-nccl 1.16.2")


def test_a_paste_without_its_nodes_asks_for_them(ask):
    assert "Give --set nodes=N" in json.dumps(ask(PASTE, "--set", "expect={rdma_ports: 8, rdma_rate_gbit_per_s: 400}"))


def test_a_published_figure_is_shown_with_its_source(invoke, tmp_path):
    invoke("analyze", CASES / "h200-two-nodes.txt", "--set", "machine=p5", "--out", tmp_path)
    assert re.search(r"Published: \d+ GB/s at \d+ GiB, .+\(.+\)", (tmp_path / "report.html").read_text())
