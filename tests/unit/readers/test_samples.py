"""Public output of nccl-tests and rccl-tests, against its model-labelled values."""

import json
from statistics import fmean

import pytest

from nccl_sweep.components.readers.runs import load_runs
from nccl_sweep.components.report.export.table import nccl_tests_table

# Gather or scatter; all_reduce or sendrecv on two ranks without validation.
LEFT_OPEN = {"aws-efa-p4d-srun-label.out", "gcp-k80-validation-off.txt"}
INFERRED = {
    "abci-ib-broadcast-02node.txt": "broadcast",
    "abci-ib-scaling-16node.txt": "all_reduce",
    "aws-efa-p5-srun-table-only.txt": "all_reduce",
    "gcp-tcpxo-a3mega-gke-all_gather.txt": "all_gather",
    "roce-2node-all_gather-debug.log": "all_gather",
    **{
        f"superbench-1node-{name}.log": name
        for name in ("all_gather", "all_reduce", "alltoall", "broadcast", "reduce", "reduce_scatter")
    },
}


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "samples/nccl-tests/expected.json").read_text())


@pytest.fixture(scope="module")
def samples(shared, expected):
    return {name: load_runs(shared / "samples/nccl-tests" / name) for name in expected}


def summary(record):
    out_of_place, in_place = ([m for m in record.measurements if m.in_place is side] for side in (False, True))
    last = out_of_place[-1] if out_of_place else None
    return {
        "ranks": record.ranks,
        "hosts": len(record.nodes) or None,
        "rows": len(out_of_place),
        "largest_size_bytes": last and last.size_bytes,
        "out_of_place_busbw_at_largest": last and last.busbw_gb_per_s,
        "in_place_busbw_at_largest": in_place[-1].busbw_gb_per_s if in_place else None,
        "time_us_at_largest": last and last.time_us,
        "complete": record.complete,
    }


def test_every_sample_has_its_expected_values(samples, expected):
    for name, labels in expected.items():
        for record, label in zip(samples[name], labels, strict=True):
            found = summary(record)
            assert found == {key: label[key] for key in found}, name
            if label["collective"]:
                assert {m.collective for m in record.measurements} == {label["collective"]}, name
            if label["avg_busbw"] is not None:
                average = fmean(m.busbw_gb_per_s for m in record.measurements)
                assert average == pytest.approx(label["avg_busbw"], rel=0.001, abs=0.006), name


def test_the_collective_is_inferred_only_where_one_fits(samples):
    for name, records in samples.items():
        for record in records:
            collectives = {m.collective for m in record.measurements}
            assert (None in collectives) == (name in LEFT_OPEN), name
            assert ("collective-unknown" in [f.code for f in record.findings]) == (name in LEFT_OPEN)
            assert name not in INFERRED or collectives == {INFERRED[name]}


def test_only_the_faulty_samples_do_not_pass(samples):
    verdicts = {name: [r.verdict for r in records] for name, records in samples.items()}
    assert {name: found for name, found in verdicts.items() if set(found) != {"pass"}} == {
        "alps-wrong-values-4node.out": ["fail"],
        "aws-efa-p5-srun-table-only.txt": ["incomplete"],
        "crash-before-table.out": ["fail", "fail", "pass", "pass"],
        "roce-2node-cut-short.log": ["incomplete"],
        "single-rank-libfabric-noise.out": ["warn"],
    }
    assert [f.code for f in samples["alps-wrong-values-4node.out"][0].findings] == ["wrong-values"]


def test_settings_come_from_debug_lines_and_echoed_commands(samples):
    [frontera], [roce] = samples["frontera-ib-tree-4node-rep1.out"], samples["roce-k8s-2node.txt"]
    assert {(m.algorithm, m.protocol) for m in frontera.measurements} == {("tree", "simple")}
    assert (frontera.software.nccl, frontera.software.transport) == ("2.20.5", "ib")
    assert {m.algorithm for m in roce.measurements} == {"ring"}
    assert samples["alps-wrong-values-4node.out"][0].software.settings["NCCL_NET"] == "AWS Libfabric"


def test_json_and_text_of_one_run_agree(shared):
    documents = sorted((shared / "samples/one-gpu").glob("*.json"))
    assert documents
    for path in documents:
        [exact], [printed] = load_runs(path), load_runs(path.with_suffix(".txt"))
        assert (exact.ranks, exact.nodes, exact.software.nccl) == (printed.ranks, printed.nodes, "2.28.9")
        for a, b in zip(exact.measurements, printed.measurements, strict=True):
            assert (a.collective, a.size_bytes, a.in_place, a.wrong) == ("all_reduce", b.size_bytes, b.in_place, 0)
            assert (a.time_us, a.time_max_us or 0) == pytest.approx(
                (b.time_us, b.time_max_us or 0), rel=1e-4, abs=0.006
            )
            assert a.algorithm in path.name or a.ranks == 1


def test_a_refused_algorithm_is_a_failed_run_without_rows(shared):
    [record] = load_runs(shared / "samples/one-gpu/all_reduce-2rank-nvls-unsupported.txt")
    assert (record.verdict, record.complete, record.ranks, record.measurements) == ("fail", False, 2, [])
    assert "invalid usage" in record.findings[0].message


def printed(m):
    return (
        m.collective,
        m.size_bytes,
        m.dtype,
        m.in_place,
        m.algorithm,
        m.protocol,
        m.time_us,
        m.busbw_gb_per_s,
        m.wrong,
    )


def test_every_sample_survives_the_table(samples, read):
    for name, records in samples.items():
        for record in filter(lambda record: record.measurements, records):
            [again] = read(nccl_tests_table(record))
            assert list(map(printed, again.measurements)) == list(map(printed, record.measurements)), name
            assert (again.nodes, again.verdict) == (record.nodes, record.verdict), name
