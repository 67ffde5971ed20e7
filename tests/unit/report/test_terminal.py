import io

from rich.console import Console

from nccl_sweep.components.core.protocol.updates import Progress
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.report.render.terminal import print_findings, print_summary, progress_bar
from tests.support.reading import printed
from tests.support.report_records import large_record


def test_a_log_gets_a_few_plain_lines_on_standard_error(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    with progress_bar() as show:
        show(Progress(phase="preflight"))
        for done in range(200):
            show(Progress(phase="sweep", done=done, total=200, left_s=125))
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines()[:2] == ["preflight", "sweep: 0 of 200, about 2 min 5 s left"]
    assert len(err.splitlines()) < 10


def test_a_terminal_gets_a_bar_with_the_time_left(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=io.StringIO(), force_terminal=True, width=100)
    with progress_bar(console) as show:
        show(Progress(phase="[/sweep]", done=3, total=12, left_s=9))
    assert all(part in console.file.getvalue() for part in ("[/sweep]", "━", "3 of 12, about 9 s left"))


def test_the_summary_is_short_and_ends_with_the_verdict():
    lines = printed(print_summary, large_record(100)).splitlines()
    assert len(lines) < 25
    assert lines[-1].startswith("FAIL: gpu-1, mlx5_4: Rail 4 reaches 52% of its peers.")


def test_findings_come_with_their_place_and_fix():
    found = Finding(code="port-down", status="fail", node="b", device="mlx5_4", message="Down.", fix="Reseat it.")
    assert printed(print_findings, [found]) == "FAIL    port-down (b, mlx5_4): Down.\n        Fix: Reseat it.\n"
    assert printed(print_findings, []) == "No findings.\n"
