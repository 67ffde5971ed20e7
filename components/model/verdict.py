"""From a record's findings and cells to its verdict."""

from .record import Record, Verdict

WORST_FIRST: tuple[Verdict, ...] = ("fail", "incomplete", "warn", "pass")
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}
LOW_COVERAGE, NOT_QUALIFIED = "low-coverage", "not-qualified"
# Findings that say that a run, though it finished, cannot answer the question that it was asked.
INCONCLUSIVE = (LOW_COVERAGE, NOT_QUALIFIED)


def settle(record: Record) -> Record:
    """Set each group's verdict, and the record's to the worst of them."""
    for group in record.groups():
        group.verdict = _verdict(group)
    record.verdict = min((group.verdict for group in record.groups()), key=WORST_FIRST.index)
    return record


def _verdict(group: Record) -> Verdict:
    statuses = {finding.status for finding in group.findings}
    # A variant is the site's experiment: one that breaks NCCL says nothing against the cluster.
    cells = [m for section, m in group.all_measurements() if section != "variant_measurements"]
    if "fail" in statuses or any(m.status in ("timeout", "error") or m.wrong for m in cells):
        return "fail"
    if not group.complete or any(finding.code in INCONCLUSIVE for finding in group.findings):
        return "incomplete"
    return "warn" if "warn" in statuses else "pass"
