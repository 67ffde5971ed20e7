"""A file of nccl-tests output may hold several runs, which are judged as one."""

from collections.abc import Sequence

from ..model.record import Record


def as_one_run(records: Sequence[Record]) -> Record:
    """Runs on the same ranks with the same software make one sweep. The others become further groups."""
    groups: list[Record] = []
    for record in sorted(records, key=lambda record: not record.measurements):
        same = (g for g in groups if (g.nodes, g.ranks, g.software) == (record.nodes, record.ranks, record.software))
        if record.source and (group := next(same, None)):
            group.measurements += record.measurements
            group.findings += [finding for finding in record.findings if finding not in group.findings]
            group.complete &= record.complete
        else:
            groups.append(record)
    first, *others = groups
    first.other_groups = first.other_groups + [
        group.model_copy(update={"other_groups": []}) for other in others for group in other.groups()
    ]
    return first
