"""The label on blamed nodes, for the site's own remediation to act on."""

from ..kube.api import connect
from ..kube.kinds import NODE, Object
from ..kube.nodes import BLAMED_LABEL
from ..model.config import Config
from ..model.errors import CannotComplete
from ..model.record import Record
from .blame import blamed_nodes, cleared_nodes
from .tolerance import tolerated

BLAMED_BY = "nccl-sweep/blamed-by"  # an annotation: `sweep RUN` or `preflight RUN`


def update_labels(config: Config, record: Record, *, swept: bool) -> None:
    """A preflight alone cannot see what a sweep saw, so it leaves a sweep's labels as they are."""
    api = connect(config.kubernetes, retry=True)
    labelled = {node["metadata"]["name"]: _blamed_by(node) for node in api.items(NODE, labelSelector=BLAMED_LABEL)}
    kept = set() if swept else {name for name, by in labelled.items() if not by.startswith("preflight ")}
    blamed, cap = blamed_nodes(record), config.notify.max_labelled_nodes
    by = f"{'sweep' if swept else 'preflight'} {record.run_id}"
    patches = {name: _patch(None, None) for name in cleared_nodes(record, swept=swept) if name in labelled}
    if len(blamed) <= cap:
        patches |= {name: _patch(code, by) for name, code in blamed.items()}
    for name in sorted(patches.keys() - kept):
        with tolerated(f"change the label of {name}"):
            api.request("PATCH", api.path(NODE, name), patches[name])
    if len(blamed) > cap:
        raise CannotComplete(f"{len(blamed)} are blamed, and notify.max_labelled_nodes is {cap}, so none is labelled")


def _blamed_by(node: Object) -> str:
    return str(node["metadata"].get("annotations", {}).get(BLAMED_BY, ""))


def _patch(code: str | None, by: str | None) -> Object:
    return {"metadata": {"labels": {BLAMED_LABEL: code}, "annotations": {BLAMED_BY: by}}}
