"""The names and labels by which a run knows its own objects."""

import hashlib
import re
import secrets

from ...model.config.kubernetes import LABEL_VALUE, OWN_LABEL_PREFIX

RUN_LABEL = f"{OWN_LABEL_PREFIX}run"
LAUNCH_LABEL = f"{OWN_LABEL_PREFIX}launch"  # a run has one launch for preflight, and one for each gang
ROLE_LABEL = f"{OWN_LABEL_PREFIX}role"  # preflight, worker, launcher, deadline or turn


def run_label(run_id: str) -> str:
    """The id itself where it can be a label's value, and otherwise something like it that is just as unique."""
    if run_id and re.fullmatch(LABEL_VALUE, run_id, re.ASCII):
        return run_id
    readable = re.sub("[^A-Za-z0-9]+", "-", run_id)[:40].strip("-") or "run"
    return f"{readable}-{hashlib.sha256(run_id.encode(errors='replace')).hexdigest()[:16]}"


def launch_name() -> str:
    """Random, so that neither another run nor a retried step collides; and short enough for every kind's suffixes."""
    return f"nccl-sweep-{secrets.token_hex(4)}"
