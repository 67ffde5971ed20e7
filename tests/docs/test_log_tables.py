"""The tables in the docs are made from the code. NCCL_SWEEP_REGENERATE=1 writes them again."""

import os
import re

import pytest

from nccl_sweep.components.core.nccl_log.signatures import SIGNATURES
from nccl_sweep.components.lint.rules import RULES
from tests.conftest import ROOT
from tests.support.log_lines import EXAMPLES


def signature_rows():
    yield "Code", "Role", "Example", "Cause", "Remedy"
    for row in SIGNATURES:
        yield f"`{row.code}`", row.role, f"`{EXAMPLES[row.code][0]}`", f"{row.meaning}.", row.fix


def rule_rows():
    yield "Code", "Mistake", "Fix"
    for code, rule in RULES.items():
        yield f"`{code}`", rule.mistake, rule.fix


@pytest.mark.parametrize(("page", "rows"), [("diagnose", signature_rows), ("lint", rule_rows)])
def test_the_table_is_the_codes(page, rows):
    head, *body = rows()
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in (head, ["---"] * len(head), *body))
    path = ROOT / "docs" / f"{page}.md"
    current = re.sub(r"(?s)(<!-- \w+ -->\n).*?(<!-- end -->)", lambda m: m[1] + table + m[2], path.read_text())
    if os.environ.get("NCCL_SWEEP_REGENERATE"):
        path.write_text(current)
    assert table in path.read_text()
