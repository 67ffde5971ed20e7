"""Libraries in C that the tests build."""

import subprocess
from pathlib import Path


def build(source, library):
    command = ["cc", "-shared", "-fPIC", "-O2", "-w", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run([*command, Path(__file__).with_name(source)], check=True)
    return str(library)


def empty_library(path, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-xc", "-", "-xnone", f"-Wl,-soname,{path.name},--no-as-needed", *options, "-o", path]
    subprocess.run(command, input=b"int nothing;", check=True)
    return path
