"""Finding the NCCL and cuBLAS that the image's own jobs load, without the seconds that importing torch takes."""

import ctypes
import functools
import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def _torch_folder() -> Path | None:
    spec = importlib.util.find_spec("torch")
    return Path(spec.origin).parent if spec and spec.origin else None


def torch_versions() -> dict[str, str | None]:
    file = (folder := _torch_folder()) and folder / "version.py"
    found = runpy.run_path(str(file)) if file and file.exists() else {}
    return {"torch": found.get("__version__"), "cuda": found.get("cuda")}


@functools.cache
def _linked_by_torch() -> str | None:
    """What the loader says of torch's CUDA library, or None if there is none."""
    folder = _torch_folder()
    if not folder or not (library := folder / "lib/libtorch_cuda.so").exists():
        return None
    ldd = shutil.which("ldd")
    return subprocess.run([ldd, library], capture_output=True, text=True, check=False).stdout if ldd else ""


def mapped(name: str) -> str | None:
    """The file of this library, if the process has loaded it."""
    match = re.search(rf"/\S*/lib{name}\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return match[0] if match else None


def load(name: str, *versions: int) -> ctypes.CDLL | None:
    """A preloaded one, or torch's, or else the image's own. None if there is none, or torch has it linked in."""
    files, linked = [f"lib{name}.so.{version}" for version in versions], _linked_by_torch()
    if preloaded := mapped(name):
        return ctypes.CDLL(preloaded)
    if linked is not None and f"lib{name}.so" not in linked:
        return None
    # In the loader's order for a wheel such as JAX's: LD_LIBRARY_PATH, NVIDIA's wheels, then the system's folders.
    folders = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += [folder for entry in sys.path for folder in sorted(Path(entry, "nvidia").glob("*/lib"))]
    of_torch = re.findall(rf"lib{name}\.so\S* => (/\S+)", linked or "")
    for path in (*of_torch, *(folder / file for folder in folders for file in files), *files):
        with suppress(OSError):
            return ctypes.CDLL(str(path))
    return None
