import json

import pytest

from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.core.types.software import communication_settings
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.record import Record, parse_record, read_record
from nccl_sweep.components.model.verdict import settle
from tests.conftest import ROOT


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted((ROOT / "tests/data/format-1").glob("*.json")), ids=lambda path: path.name)
def test_a_format_1_record_opens_whole(path):
    """These files are never regenerated: they stand for the records that users have stored."""
    assert holds(read_record(path).model_dump(mode="json"), json.loads(path.read_text()))


def test_a_record_needs_few_fields():
    cell = {"collective": "all_reduce", "size_bytes": 8, "time_us": 9.1}
    text = json.dumps({"format_version": 1, "run_id": "r", "ranks": 16, "nodes": ["a", "b"], "measurements": [cell]})
    (m,) = parse_record(text.encode("utf-8-sig"), "f").measurements
    assert (m.ranks, m.node_count, m.usable) == (16, 2, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format_version": 2, "new": 1}', "f: has record format 2, and this release reads format 1; upgrade"),
        ('{"format_version": 1, "run_id": "r", "measurements": [{"coll', "f: is not a whole run record"),
        ('{"run_id": "r", "measurements": [{"collective": "reduce"}]}', "measurements.0.size_bytes"),
        ("[" * 100_000, "f: is not a whole run record"),
    ],
    ids=["newer", "cut", "lacking", "deep"],
)
def test_what_cannot_be_opened_is_refused_clearly(text, words):
    with pytest.raises(InputError, match=words):
        parse_record(text.encode(), "f")


def record(findings=(), cells=(), **fields):
    return Record(
        run_id="r",
        findings=[Finding(code="c", status=status, message="m") for status in findings],
        measurements=[Measurement(collective="reduce", size_bytes=8, status=status) for status in cells],
        **fields,
    )


@pytest.mark.parametrize(
    ("judged", "verdict"),
    [
        (record(["pass", "unknown"], ["ok", "unsupported", "skipped"]), "pass"),
        (record(["warn"]), "warn"),
        (record(["warn"], complete=False), "incomplete"),
        (record(["fail"], complete=False), "fail"),
        (record(cells=["timeout"]), "fail"),
        (record(cells=["error"]), "fail"),
        (record(other_groups=[record(["fail"])]), "fail"),
    ],
)
def test_the_verdict_is_the_first_that_applies(judged, verdict):
    assert settle(judged).verdict == verdict


def test_only_communication_settings_are_recorded():
    kept = {"FI_PROVIDER": "efa", "NCCL_IB_PKEY": "1"}
    assert communication_settings({**kept, "HF_TOKEN": "x", "NCCL_PLUGIN_API_KEY": "x", "HOME": "/"}) == kept
