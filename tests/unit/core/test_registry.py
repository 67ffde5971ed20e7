import ast
import json
import re
from typing import get_args, get_type_hints

import pytest

from nccl_sweep.components.core.locate.blame import CODES
from nccl_sweep.components.core.types.registry import TABLES, Entry, new_finding, table
from nccl_sweep.components.model.record import parse_record
from tests.conftest import ROOT

REGISTERED = {code for name in TABLES for code in table(name)}
SOURCE = [path.read_text() for path in (ROOT / "components").rglob("*.py")]


def test_every_code_that_the_source_gives_is_registered():
    calls = (node for text in SOURCE for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    makers = ("new_finding", "found", "or_pass", "failure", "Problem", "_problem", "_cut_short")
    given = {
        call.args[0].value
        for call in calls
        if getattr(call.func, "id", "") in makers and call.args and isinstance(call.args[0], ast.Constant)
    }
    assert len(given) > 100
    assert {*given, *CODES} - REGISTERED == set()


def test_every_registered_code_is_given_somewhere():
    named = set(re.findall(r'"([a-z][a-z0-9-]+)"', "".join(SOURCE)))
    signatures = {code for code, entry in table("logs").items() if entry.match}
    assert REGISTERED - named - signatures - set(CODES) == {"cell-timeout", "cell-error"}  # made from a cell's status


def test_every_check_is_named_by_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert table("checks").keys() - set(re.findall(r'"([a-z-]+)"', tests)) == set()


@pytest.mark.parametrize("name", TABLES)
def test_every_entry_is_complete(name):
    hints = get_type_hints(Entry)
    for entry in table(name).values():
        assert entry.severity in get_args(hints["severity"]) and entry.scope in get_args(hints["scope"])
        assert entry.cause.endswith(".") and entry.fix.endswith(".")


def test_a_finding_gets_its_codes_severity_and_fix():
    assert (slow := new_finding("slow-node", "m")).status == "fail" and slow.fix.startswith("Drain it.")
    assert new_finding("slow-node", "m", status="warn").fix == slow.fix
    assert [new_finding("slow-node", "m", status=status).fix for status in ("pass", "unknown")] == [None, None]
    assert new_finding("slow-node", "m", fix="").fix is None


def test_explain_shows_each_meaning_of_a_code(invoke):
    done = invoke("explain", "shm-too-small")
    assert done.returncode == 0
    assert re.findall(r"^shm-too-small \((.*)\)", done.stdout, re.MULTILINE) == [
        "node checks",
        "log signatures",
        "mistakes in a manifest",
    ]
    assert "severity: warn" in done.stdout and "--shm-size=1g" in done.stdout


def test_explain_refuses_an_unknown_code(invoke):
    done = invoke("explain", "slow-rial")
    assert (done.returncode, done.stdout) == (2, "") and "did you mean slow-rail?" in done.stderr


def test_a_record_that_names_nodes_in_its_evidence_opens_with_them_as_data():
    finding = {"code": "slow-link", "status": "fail", "message": "m", "evidence": ["x", "involves a", "involves b"]}
    (opened,) = parse_record(json.dumps({"run_id": "r", "findings": [finding]}).encode(), "old").findings
    assert (opened.nodes, opened.evidence) == (["a", "b"], ["x"])
