"""What counts as a RUN, and the `import` and `table` commands."""

import gzip
import json

import pytest

from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.record import Record, write_record
from nccl_sweep.components.readers.runs import load_baselines, load_runs
from nccl_sweep.components.report.export.table import nccl_tests_table
from tests.support.nccl_tests_output import document, run

TEXT = "\n".join(run()) + "\n"


def test_json_keeps_only_communication_settings(read):
    [record] = read(document(["HF_TOKEN=hush", "NCCL_ALGO=Tree", "NCCL_AUTH_TOKEN=hush", "FI_PROVIDER=efa"]))
    assert record.software.settings == {"FI_PROVIDER": "efa", "NCCL_ALGO": "Tree"}
    assert "hush" not in record.model_dump_json()
    assert (record.ranks, record.nodes, record.started_at.year, record.verdict) == (4, ["a", "b"], 2026, "pass")
    assert {(m.collective, m.algorithm, m.time_us) for m in record.measurements} == {("all_reduce", "tree", 40.5)}


def test_json_that_a_crash_cut_off_keeps_its_whole_rows(read):
    text = document()
    [record] = read(text[: text.rindex('"alg_bw"')])
    assert (record.verdict, [m.size_bytes for m in record.measurements]) == ("incomplete", [1 << 20] * 2)


def test_a_log_may_begin_with_messages_in_json(read):
    assert read('{"level": "info", "msg": "starting"}\n' + TEXT) == read(TEXT)


def test_the_same_run_has_the_same_id_however_it_is_saved(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / "b.gz").write_bytes(gzip.compress(("résumé\n" + TEXT).replace("\n", "\r\n").encode("utf-8-sig")))
    (tmp_path / "twice.txt").write_text(TEXT * 2)
    [a], [b], twice = (load_runs(tmp_path / name) for name in ("a.txt", "b.gz", "twice.txt"))
    assert (a.run_id, a.measurements) == (b.run_id, b.measurements)
    assert twice[0].run_id != twice[1].run_id


def test_a_baseline_folder_reports_what_it_cannot_read(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    write_record(Record(run_id="ours"), tmp_path / "may/monday/run.json")
    (tmp_path / "may/monday/summary.md").write_text("not read")
    (tmp_path / "may/notes.md").write_text("nothing")
    (tmp_path / "may/z.json").write_text(document())
    (tmp_path / "may/loop").symlink_to(tmp_path)
    (tmp_path / ".hidden").write_text("not read")
    records, problems = load_baselines(tmp_path)
    assert [record.run_id[:4] for record in records] == ["impo", "ours", "impo"]
    assert [problem.split(":")[0] for problem in problems] == [str(tmp_path / "may/notes.md")]
    assert load_baselines(tmp_path / "may/monday") == ([records[1]], [])
    with pytest.raises(InputError, match="cannot be read"):
        load_baselines(tmp_path / "absent")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither a run record nor output of nccl-tests"),
        (b"It took 3 4 float operations.\n", "neither a run record nor output of nccl-tests"),
        (TEXT.encode("utf-16"), "is not UTF-8"),
        (b'{"kind": "Pod"}', "is JSON, but neither"),
        (b'{"format_version": 2, "run_id": "x"}', "upgrade nccl-sweep"),
        (b'{"format_version": 1, "run_id": "x", "measurem', "is not a whole run record"),
        (b'{"args": [], "env": "TOKEN=hush"}', "env: Input should be"),
        (b'{"args": ' + b"[" * 10_000, "is not valid JSON"),
        (b'[{"run_id": "x"}, 3]', "item 2"),
        (f"{document()}\n{document()}".encode(), "several runs"),
    ],
    ids=range(10),
)
def test_bad_input_prints_one_message_and_no_json(invoke, tmp_path, content, message):
    (tmp_path / "good").write_text(TEXT)
    (tmp_path / "bad").write_bytes(content)
    result = invoke("import", tmp_path / "good", tmp_path / "bad", "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{tmp_path / 'bad'}: " in result.stderr
    assert message in result.stderr
    assert "hush" not in result.stderr


def test_what_import_prints_and_writes_are_runs_too(invoke, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT + "\n".join(run(wrong=(1, 0))))
    (tmp_path / "b.json").write_text(document())
    result = invoke("import", tmp_path / "a.txt", tmp_path / "b.json", "--json", "--out", tmp_path / "out")
    assert result.returncode == 0
    assert [record["verdict"] for record in json.loads(result.stdout)] == ["pass", "fail", "pass"]
    (tmp_path / "list.json").write_text(result.stdout)
    for record in load_runs(tmp_path / "list.json"):
        assert load_runs(tmp_path / "out" / record.run_id) == [record]
    assert "best bus bandwidth 74.93 GB/s at 1 GiB" in invoke("import", tmp_path / "a.txt").stdout


def test_import_reads_standard_input(cli):
    assert json.loads(cli("import", "-", "--json", input=TEXT).stdout)[0]["ranks"] == 4


def test_the_table_has_the_rows_that_nccl_tests_printed(invoke, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    printed = invoke("table", tmp_path / "a.txt").stdout.splitlines()
    assert [line for line in printed if line[:1] == " "] == [line for line in run() if line[:1] == " "]


def test_the_table_invents_no_placement_and_no_ending(read):
    cells = [
        Measurement(collective="all_reduce", size_bytes=1024, time_us=10, algbw_gb_per_s=0.1, busbw_gb_per_s=0.1),
        Measurement(collective="all_reduce", size_bytes=2048, status="timeout", reason="silent\n# for 120 s"),
    ]
    record = Record(run_id="x", backend="gloo", engine="torch", ranks=2, nodes=["a\nb", "c"], measurements=cells)
    text = nccl_tests_table(record)
    [line] = [line for line in text.splitlines() if line[:1] != "#"]
    assert line.split()[5:] == ["N/A"] * 4 + ["10.00", "0.10", "0.10", "N/A"]
    assert "2048  timeout: silent # for 120 s" in text
    [again] = read(text)
    assert (again.backend, again.engine, again.complete) == ("gloo", "torch", False)
    assert [(m.in_place, m.time_us) for m in again.measurements] == [(True, 10)]
