"""The secret by which plain hosts know each other: from a variable, or from a file in the home folder."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from ..core.protocol.membership import OPTIONAL_SECRET_VARIABLE, SECRET_VARIABLE

_FILE = "~/.config/nccl-sweep/secret"  # not under XDG_CONFIG_HOME, which sites point to a local disk
_NETWORK_FILE_SYSTEMS = {
    "nfs", "nfs4", "lustre", "gpfs", "beegfs", "wekafs", "panfs", "ceph", "cifs", "smb3", "afs",
    "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs",
}  # fmt: skip


def secret_variables(host_count: int, mounts: Path = Path("/proc/mounts")) -> dict[str, str]:
    """For this host's agent."""
    if host_count == 1:
        return {SECRET_VARIABLE: secrets.token_hex()}
    if given := os.environ.get(SECRET_VARIABLE):
        return {SECRET_VARIABLE: given}
    try:
        path = Path(_FILE).expanduser().resolve()
        secret, shared = _read_or_make(path), _file_system(path, mounts) in _NETWORK_FILE_SYSTEMS
    except (OSError, RuntimeError):  # there is no home folder, or it cannot be written
        return {}
    return {SECRET_VARIABLE if shared else OPTIONAL_SECRET_VARIABLE: secret}


def _read_or_make(path: Path) -> str:
    """All the hosts start at once. A link is atomic on NFS too, so one host's file wins, and is read whole."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_hex(), file=draft, flush=True)
            os.fsync(draft)
            os.link(draft.name, path)
    return path.read_bytes().strip().hex()


def _file_system(path: Path, mounts: Path) -> str:
    rows = map(str.split, mounts.read_text(errors="replace").splitlines())
    kinds = {Path(row[1].replace(r"\040", " ")): row[2] for row in rows}  # a later mount hides an earlier one
    return next((kinds[folder] for folder in path.parents if folder in kinds), "")
