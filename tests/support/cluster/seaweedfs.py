"""A real S3 server."""

import json
import shutil
from contextlib import contextmanager

import pytest
import s3fs

from tests.conftest import ROOT
from tests.support.cluster.programs import free_ports, running

KEYS = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}


def client(endpoint):
    return s3fs.S3FileSystem(key="writer", secret="writer-secret", endpoint_url=endpoint, skip_instance_cache=True)


@contextmanager
def seaweedfs(folder, host="127.0.0.1"):
    """Gives its address. Each of KEYS is an access key, whose secret is KEY-secret."""
    weed = shutil.which("weed") or shutil.which("weed", path=ROOT / ".cache/cluster/env/bin")
    if not weed:
        pytest.skip("seaweedfs is not installed; `make test-cluster` installs it")
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": f"{name}-secret"}], "actions": actions}
        for name, actions in KEYS.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
    command = [weed, "server", "-s3", f"-ip={host}", f"-ip.bind={host}", f"-dir={folder}", *options]
    with running([*command, "-s3.config=s3.json"], folder / "log", (host, ports["s3.port"]), cwd=folder):
        yield f"http://{host}:{ports['s3.port']}"
