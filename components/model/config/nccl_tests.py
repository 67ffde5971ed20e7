"""The `nccl_tests` section of the configuration."""

import re
import shlex
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from .section import Section

_Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]

# Options that would change what is measured behind the record's back, and the key to set instead.
_MPIRUN_OWNED = {
    r"--?(n|np|N|c|npernode|rank-by|map-by[ =]node.*)": "sweep.ranks_per_node",
    r"--?(H|host|hostfile|machinefile|rankfile|app)|:|plm_(rsh|ssh)_agent": "nodes",
    r"-x NCCL_(ALGO|PROTO)(?==)": "sweep.algorithms and sweep.protocols",
}
_PROGRAM_OWNED = {
    r"-b.*|--minbytes": "sweep.min_bytes",
    r"-e.*|--maxbytes": "sweep.max_bytes",
    r"-[fi].*|--step(factor|bytes)": "sweep.step_factor",
    r"-[gt].*|--ngpus|--nthreads": "sweep.ranks_per_node",
    r"-d.*|--datatype": "sweep.dtypes",
    r"-[GC].*|--cudagraph|--report_cputime": "sweep.timing",
    r"-[Nor].*|--run_cycles|--op|--root|:": "the sweep itself, which sums once, from root 0",
}


def _split(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _without(owned: dict[str, str]) -> AfterValidator:
    def check(options: list[str]) -> list[str]:
        for option in (*options, *map(" ".join, pairwise(options))):
            for pattern, owner in owned.items():
                if re.fullmatch(f"(?:{pattern})(=.*)?", option):
                    raise ValueError(f"has {option}, which is set by {owner}; remove it")
        return options

    return AfterValidator(check)


class NcclTests(Section):
    folder: _Text | None = None
    """Where the image has all_reduce_perf and the others. By default PATH, then the folders that vendors use."""
    mpirun: _Text | None = None
    """Open MPI's mpirun. By default PATH, then the folders that vendors use."""
    mpirun_options: Annotated[list[_Text], BeforeValidator(_split), _without(_MPIRUN_OWNED)] = []
    """More options for mpirun, such as `--mca pml ucx`, as a list or as one line. No shell reads them."""
    options: Annotated[list[_Text], BeforeValidator(_split), _without(_PROGRAM_OWNED)] = []
    """More options for the programs, such as `-n 100`. They follow the sweep's own, and so override them."""
