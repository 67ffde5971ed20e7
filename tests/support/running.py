"""A run on this machine that a test can interfere with."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.conftest import COMMAND
from tests.support.network import Run


@contextmanager
def started(config, folder):
    (folder / "config.yaml").write_text(json.dumps(config))
    with (folder / "run.log").open("w") as log:
        command = [*COMMAND, "run", folder / "config.yaml", "--out", folder]
        run = Run([subprocess.Popen(command, stdout=log, stderr=log)], folder, folder)
    try:
        yield run
    finally:
        run.stop()


def findings(record, status):
    return [finding for finding in record["findings"] if finding["status"] == status]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def started_on_two_hosts(config, folder, **options):
    """Both are this machine. `options` are Popen's, for node 0."""
    (folder / "config.yaml").write_text(json.dumps(config))
    place = ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    run = Run([], folder / "out", folder)
    try:
        for rank in range(2):
            with (folder / f"host{rank}.log").open("w") as log:
                command = ["env", "--default-signal=HUP"]  # which nohup would have the run ignore
                command += [*COMMAND, "run", folder / "config.yaml", "--out", run.out, "--node-rank", str(rank), *place]
                environment = os.environ | {"NODE_NAME": f"host{rank}", "HOME": str(folder)}
                streams = {"stdout": log, "stderr": log} | ({} if rank else options)
                run.processes.append(subprocess.Popen(command, env=environment, **streams))
        yield run
    finally:
        run.stop()
