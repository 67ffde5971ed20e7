"""A run on this machine that a test can interfere with."""

import json
import subprocess
from contextlib import contextmanager

from tests.conftest import COMMAND
from tests.netns.network import Run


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
