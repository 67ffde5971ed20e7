"""Small inputs rebuilt from public reports. Each names its source, and has a model-labelled right answer."""

import json
import re

import pytest

from tests.conftest import ROOT

FOLDER = ROOT / "tests/data/cases"
CASES = json.loads((FOLDER / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_a_reported_case_gets_its_right_answer(invoke, case):
    (verb, *options), check = case["args"], case["check"]
    done = invoke(verb, FOLDER / case["file"], *options, "--json")
    assert done.returncode in check.get("exit", [0, 1, 3]), done.stderr
    (result,) = json.loads(done.stdout) if verb == "import" else [json.loads(done.stdout)]
    findings, assessment = result["findings"], result.get("assessment") or {}
    alarms = [finding for finding in findings if finding["status"] in ("warn", "fail")]
    texts = {
        "mentions": [f"{finding['message']} {finding['fix']}" for finding in alarms],
        "not_mentions": [f"{finding['code']} {finding['message']} {finding['fix']}" for finding in alarms],
        "evidence": [assessment.get("summary", ""), *(f"{one['message']} {one['evidence']}" for one in findings)],
    }
    for key, own in texts.items():
        for pattern in check.get(key, []):
            assert any(re.search(pattern, text, re.IGNORECASE) for text in own) == (key != "not_mentions"), pattern
    rows = result.get("measurements", [])
    seen = {
        "no_alarm": not alarms,
        "no_fail": all(finding["status"] != "fail" for finding in alarms),
        "rows": len(rows),
        "nodes": rows and rows[0]["node_count"],
    }
    assert {key: seen[key] for key in seen if key in check} == {key: check[key] for key in seen if key in check}
    assert assessment.get("rating") in check.get("rating", [assessment.get("rating")])
