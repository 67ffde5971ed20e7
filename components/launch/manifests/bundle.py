"""The node code as one reproducible zip, which any Python 3.10 runs: `python3 node.zip ...`."""

import functools
import gzip
import importlib.util
import io
import json
import zipfile
from pathlib import Path

from ...core.protocol.job_spec import JobSpec
from ...core.types.codec import encode

_COMPONENTS = Path(__file__).parents[2]
_TRAVELLING = ("core", "node", "preflight")
_MAIN = b"""import sys

if sys.version_info < (3, 10):
    sys.exit("nccl-sweep: the image has Python %d.%d, and needs 3.10 or later" % sys.version_info[:2])

from nccl_sweep.components.node.main import main

main()
"""


@functools.cache
def node_zip() -> bytes:
    nvml = importlib.util.find_spec("pynvml")
    assert nvml and nvml.origin, "nvidia-ml-py is a dependency"
    contents = {
        "__main__.py": _MAIN,
        "nccl_sweep/__init__.py": b"",
        "nccl_sweep/components/__init__.py": b"",
        "pynvml.py": Path(nvml.origin).read_bytes(),
    }
    for folder in _TRAVELLING:
        for path in (_COMPONENTS / folder).rglob("*"):
            if path.suffix in (".py", ".txt", ".ini", ".ptx"):
                contents[f"nccl_sweep/components/{path.relative_to(_COMPONENTS).as_posix()}"] = path.read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(contents.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # a bare ZipInfo has a fixed date
    return buffer.getvalue()


def link_node_code(folder: Path) -> None:
    """The zip's layout as links, for this machine. Every process would have to compile the zip's modules again."""
    (folder / "nccl_sweep").mkdir(parents=True)
    (folder / "__main__.py").write_bytes(_MAIN)
    (folder / "nccl_sweep/__init__.py").touch()
    (folder / "nccl_sweep/components").symlink_to(_COMPONENTS)


def packed(job_spec: JobSpec) -> bytes:
    """Compressed, because a ConfigMap holds only 1 MiB."""
    return gzip.compress(json.dumps(job_spec, default=encode).encode(), mtime=0)


def node_files(job_spec: JobSpec) -> dict[str, bytes]:
    """What a node needs, by file name."""
    return {"node.zip": node_zip(), "job-spec": packed(job_spec)}
