"""From the JSON of `dcgmi diag`, versions 3 and 4, to findings."""

import json
from collections.abc import Iterator
from typing import Any

from ..types.findings import Finding, FindingStatus
from ..types.formatting import listed, one_line, shorten
from ..types.registry import found

DIAGNOSTICS_S = (0, 15, 120, 900, 5400)  # about, by level
_ISOLATE, _CONFIG, _RESET = 2, 5, 6  # of dcgmErrorSeverity_t


def judge_diagnostics(output: str) -> list[Finding]:
    """What cannot be read is `unknown`: DCGM also exits with an error when it could not run at all."""
    try:
        document, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
        root = document.get("DCGM Diagnostic") or document["DCGM GPU Diagnostic"]
        results = [
            (category.get("category"), test["name"], result)
            for category in root.get("test_categories") or []
            for test in category["tests"]
            for result in test.get("results") or [test["test_summary"]]
        ]
        findings = [finding for result in results for finding in _judge(*result)]
        passed = dict.fromkeys(name for _, name, result in results if result["status"] == "Pass")
    except (ValueError, KeyError, TypeError, AttributeError):
        findings, passed, root = [], {}, {}
    if not findings and (not passed or root.get("runtime_error")):
        fix = "See what dcgmi said. To qualify without it, set qualify.dcgm_level: 0."
        said = shorten(one_line(str(root.get("runtime_error") or output)), 300)
        return [found("dcgm", "unknown", "DCGM's diagnostics gave no result.", fix=fix, evidence=[said])]
    return findings or [found("dcgm", "pass", f"DCGM's diagnostics passed: {listed(passed, 12)}.")]


def _judge(category: str | None, name: str, result: dict[str, Any]) -> Iterator[Finding]:
    given = result.get("warnings") or []
    warnings = [w if isinstance(w, dict) else {"warning": w} for w in (given if isinstance(given, list) else [given])]
    if result["status"] not in ("Fail", "Warn") and not (warnings and result["status"] == "Pass"):
        return
    # The deployment checks fail for settings such as persistence mode, which say nothing against the hardware.
    severities = {warning.get("error_severity") for warning in warnings}
    setting = severities == {_CONFIG} or (category == "Deployment" and not severities & {_ISOLATE, _RESET})
    status: FindingStatus = "fail" if result["status"] == "Fail" and not setting else "warn"
    gpu = result.get("gpu_id", result.get("entity_id") if result.get("entity_group", "GPU") == "GPU" else None)
    message = f"DCGM's test {name} {'failed' if result['status'] == 'Fail' else 'warned'}."
    evidence = [shorten(one_line(str(warning.get("warning"))), 500) for warning in warnings[:4]]
    yield found("dcgm", status, message, None if gpu is None else f"gpu{gpu}", evidence=evidence)
