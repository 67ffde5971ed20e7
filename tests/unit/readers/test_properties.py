"""Seeded properties of the readers."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.record import parse_record
from nccl_sweep.components.report.export.table import nccl_tests_table
from tests.support.nccl_tests_output import FOOTER, document, figures, opening, preamble, run

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

PREFIXES = ["", "    ", "> ", " 0: ", "[1,0]<stdout>:", "[prterun-a-7@1,0]<stdout>: ", "[pod/a/main] ", "\x1b[0m",
            "2026-01-02T03:04:05.123456789Z ", "[0] "]  # fmt: skip
DEBUG = ["a:100:100 [0] NCCL INFO AllReduce: opCount 0 count 16 datatype 7 op 0 root 0",
         "[2026-01-02 03:04:05] b:102:102 [0] NCCL INFO 8 Bytes -> Algo 1 proto 0 time 6.6"]  # fmt: skip

times = st.integers(1, 999_999).map(lambda hundredths: hundredths / 100)
counts = st.sampled_from([0, 0, 0, 3, 208752])
interruptions = st.lists(st.sampled_from(DEBUG), max_size=2)
rows = st.lists(
    st.tuples(st.integers(1, 1 << 20).map(lambda n: 4 * n), times, times, counts, interruptions, interruptions),
    min_size=1,
    max_size=5,
    unique_by=lambda row: row[0],
).map(sorted)


def printed(table):
    lines = opening()
    for size, first, second, wrong, before, between in table:
        text = preamble(size) + "".join(line + "\n" for line in before) + figures(size, first, wrong=wrong)
        lines += (text + "".join(line + "\n" for line in between) + figures(size, second)).split("\n")
    return lines + FOOTER


@seeded
@given(st.lists(rows, min_size=1, max_size=3), st.sampled_from(PREFIXES), st.sampled_from(["\n", "\r\n"]))
def test_prefixes_and_debug_lines_change_no_figure(read, tables, prefix, ending):
    records = read("".join(prefix + line + ending for table in tables for line in printed(table)))
    assert [[(m.size_bytes, m.time_us, m.wrong) for m in record.measurements] for record in records] == [
        [cell for size, first, second, wrong, *_ in table for cell in ((size, first, wrong), (size, second, 0))]
        for table in tables
    ]


@seeded
@given(rows)
def test_the_table_reads_back(read, table):
    [record] = read(["# Collective test starting: all_reduce_perf", *printed(table)])
    [again] = read(nccl_tests_table(record))
    for a, b in zip(record.measurements, again.measurements, strict=True):
        assert (a.size_bytes, a.in_place, a.time_us, a.wrong) == (b.size_bytes, b.in_place, b.time_us, b.wrong)
        assert abs(a.busbw_gb_per_s - b.busbw_gb_per_s) <= 0.0001 * a.busbw_gb_per_s
    assert again.verdict == record.verdict


@seeded
@given(st.sampled_from(["\n".join(run()), document()]), st.floats(0.3, 0.9))
def test_a_file_cut_anywhere_gives_the_first_of_its_figures(read, text, share):
    [whole], [cut] = read(text), read(text[: int(len(text) * share)])
    kept, all_of_them = ([(m.size_bytes, m.time_us, m.busbw_gb_per_s) for m in r.measurements] for r in (cut, whole))
    assert kept == all_of_them[: len(kept)]
    assert not cut.complete


pieces = st.text(max_size=8) | st.sampled_from(["9" * 400, "e+99", "nan", "-1", "\n", '"', "null", "0", "1e999"])


@settings(seeded, max_examples=300)
@given(st.sampled_from(["\n".join(run()), document()]), st.lists(st.tuples(st.floats(0, 1), pieces), max_size=4))
def test_damage_gives_valid_records_or_a_message(read, text, edits):
    for share, piece in edits:
        at = int(len(text) * share)
        text = text[:at] + piece + text[at + 1 :]
    with contextlib.suppress(InputError):
        records = read(text)
        assert records
        for record in records:
            assert parse_record(record.model_dump_json().encode(), "") == record
            assert nccl_tests_table(record)
