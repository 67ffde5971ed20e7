"""The real programs that `lab install` builds or installs, and running one for a test."""

import contextlib
import socket
import subprocess

from tests.conftest import ROOT
from tests.support.waiting import wait_until

BUILT = ROOT / ".cache/cluster/go"


def binary(name):
    return BUILT / "bin" / name


def source(name):
    """The folder of the Go module that tests/support/tools/NAME pins, with its manifests."""
    return (BUILT / "src" / name).resolve()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def running(command, log, listens_at, **options):
    """Start the program, and wait until it takes connections at (host, port)."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)

    def listens():
        assert process.poll() is None, log.read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(listens_at) == 0

    try:
        wait_until(listens, f"{command[0]} to listen")
        yield process
    finally:
        process.kill()
        process.wait()
