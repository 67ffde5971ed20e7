import pytest

from nccl_sweep.components.core.hardware.facts import NodeFacts
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.core.types.formatting import duration, number
from nccl_sweep.components.model.record import Site
from nccl_sweep.components.report.findings import merge_findings
from nccl_sweep.components.report.headline import headline_text, lead_sentence
from nccl_sweep.components.report.render.terminal import print_summary
from tests.support.pages import summary_markdown
from tests.support.reading import printed
from tests.support.report_records import cell, record

SHORT_FORMS = [headline_text, summary_markdown, lambda run: printed(print_summary, run)]


def finding(status="fail", code="port-down", message="The port is down.", **fields):
    return Finding(code=code, status=status, message=message, **fields)


def test_the_verdict_line_names_what_was_not_looked_at():
    unread = [finding("unknown", "pcie-acs", node="a"), *(finding("unknown", "gpu-xid", node=node) for node in "ab")]
    run = record([cell()], [*unread, finding("unknown", "node-busy")], facts=[NodeFacts(node=node) for node in "ab"])
    assert "Not checked: Xid errors, ACS (on 1 node)." in headline_text(run).splitlines()[0]
    assert "Not checked" not in lead_sentence(record([cell()]))


def test_a_fault_on_900_nodes_is_one_line_even_when_its_figures_differ():
    (line,) = merge_findings(finding(node=f"n{i}", message=f"Runs at {i} C.") for i in range(900))
    assert line.where == "900 nodes: n0, n1, n2, n3 and 896 more"
    assert line.message == "Runs at 0 C. (The first of 900, on n0.)"


def test_a_rare_fault_is_not_folded_into_a_common_one_of_the_same_code():
    common = [finding(code="xid", node=f"n{i}", message=f"Xid 48, seen {i} times.") for i in range(900)]
    lines = merge_findings([*common, finding(code="xid", node="odd", message="The GPU has fallen off the bus.")])
    assert [len(line.nodes) for line in lines] == [900, 1]


def test_a_few_faults_keep_their_own_words_and_the_worst_comes_first():
    findings = [finding("warn"), finding(node="a", message="At 52%."), finding(node="b", message="At 70%.")]
    assert [line.message for line in merge_findings(findings)] == ["At 52%.", "At 70%.", "The port is down."]


@pytest.mark.parametrize(
    ("run", "lead"),
    [
        (record([cell()]), "No fault was found."),
        (record(), "No fault was found. Nothing was swept."),
        (record([cell()], [finding(node="b", device="mlx5_4")]), "b, mlx5_4: The port is down."),
        (record([cell(status="timeout")], [finding("warn")]), "1 cell timed out."),
        (record([cell(wrong=1)]), "1 cell gave wrong values."),
        (
            record([], [finding("warn"), finding("warn", "no-capacity", "No node is free.")], complete=False),
            "The run did not finish. No node is free.",
        ),
    ],
)
def test_the_lead_gives_the_reason_for_the_verdict(run, lead):
    assert lead_sentence(run) == lead


def test_the_headline_counts_what_was_not_seen():
    run = record(
        [cell(), cell(status="unsupported"), cell(status="skipped"), cell(status="skipped")],
        [finding("unknown")],
        selected_nodes=list("abcde"),
        facts=[NodeFacts(node=node) for node in "abcd"],
        planned_cells=10,
        complete=False,
    )
    text = headline_text(run)
    assert text.startswith("INCOMPLETE: synthetic.")
    assert "Of 5 selected nodes, 4 checked and 2 swept." in text
    assert "1 cell measured, 1 unsupported, 2 skipped, 6 not reached. 1 check unknown." in text


def test_the_headline_covers_every_group():
    other = record([cell()], [finding(node="d")], nodes=["c", "d"])
    text = headline_text(record([cell()], other_groups=[other]))
    assert text.startswith("FAIL: synthetic. d: The port is down.")
    assert "4 swept" in text


@pytest.mark.parametrize("form", SHORT_FORMS)
def test_every_form_says_how_it_was_measured(form):
    assert "gloo on CPUs, torch engine" in form(record([cell()], backend="gloo"))
    assert "nccl, nccl-tests engine" in form(record([cell()], engine="nccl-tests"))
    assert "shared one GPU" in form(record([cell()], site=Site(shared_gpu=True)))
    assert "Incomplete" in form(record([cell()], [finding()], complete=False))


@pytest.mark.parametrize("form", SHORT_FORMS)
def test_one_rank_shows_algorithm_bandwidth(form):
    text = form(record([cell(10**6, 10.0, ranks=1)], ranks=1, nodes=["a"]))
    assert "100 GB/s" in text
    assert "algorithm bandwidth" in text.lower()


def test_figures_have_three_digits_and_no_exponent():
    assert [number(value) for value in (0, 0.000123456, 9.996, 1234.5, None)] == ["0", "0.000123", "10.0", "1,234", "–"]
    assert [duration(time_us) for time_us in (2.5, 1500, 1.6e7)] == ["2.50 µs", "1.50 ms", "16.0 s"]
