"""A real API server and etcd on loopback, with a driver that plays the kubelets of made-up nodes."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from nccl_sweep.components.kube.api import Api, ApiError, connect
from nccl_sweep.components.kube.kinds import NODE, POD, Object
from nccl_sweep.components.kube.watching import Streams
from nccl_sweep.components.model.config.kubernetes import Kubernetes
from tests.support.waiting import wait_until

TOOLS = Path(__file__).parent.parent / ".cache/cluster/env/bin"
# Fewer than the client has threads, so that some requests are answered with 429.
MUTATING_REQUESTS_AT_ONCE = 12


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def _running(folder: Path, program: str, *arguments: str) -> Iterator[None]:
    path = shutil.which(program, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    if not path:
        raise SystemExit(f"{program} is missing; run `tests/support/lab/lab install`")
    with (folder / f"{program}.log").open("w") as log:
        process = subprocess.Popen([path, *arguments], cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[Api]:
    """Gives an administrator's client. `folder/user.kubeconfig` is for a user whom the server's limits apply to."""
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out crt -subj /CN=benchmark "
        "-addext subjectAltName=IP:127.0.0.1",
        shell=True, cwd=folder, check=True, capture_output=True,
    )  # fmt: skip
    etcd, peers, port = f"http://127.0.0.1:{_free_port()}", f"http://127.0.0.1:{_free_port()}", _free_port()
    tokens = {"admin": secrets.token_hex(), "user": secrets.token_hex()}
    (folder / "tokens").write_text(f"{tokens['admin']},admin,1,system:masters\n{tokens['user']},user,2\n")
    for user, token in tokens.items():
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "crt")}
        settings = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": {"token": token}}],
        }
        (folder / f"{user}.kubeconfig").write_text(json.dumps(settings))
    etcd_flags = f"--listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peers}"
    server_flags = (
        f"--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} "
        "--endpoint-reconciler-type none --tls-cert-file crt --tls-private-key-file key --token-auth-file tokens "
        "--service-account-key-file key --service-account-signing-key-file key --service-account-issuer benchmark "
        "--service-cluster-ip-range 10.96.0.0/16 --authorization-mode AlwaysAllow "
        "--kubelet-preferred-address-types InternalIP --disable-admission-plugins ServiceAccount,TaintNodesByCondition "
        f"--enable-priority-and-fairness=false --max-mutating-requests-inflight {MUTATING_REQUESTS_AT_ONCE}"
    )
    with _running(folder, "etcd", *etcd_flags.split()), _running(folder, "kube-apiserver", *server_flags.split()):
        api = connect(Kubernetes(kubeconfig=str(folder / "admin.kubeconfig")))
        wait_until(lambda: _is_ready(api), "the API server", timeout_s=300)
        yield api


def _is_ready(api: Api) -> bool:
    with contextlib.suppress(ApiError):
        return list(api.lines("/readyz")) == ["ok"]
    return False


def _node(name: str, port: int) -> Object:
    """With as many labels and images as a GPU node has, since those are most of its size."""
    labels = {f"feature.node.kubernetes.io/feature-{n}": "true" for n in range(100)} | {"kubernetes.io/hostname": name}
    amounts = {"cpu": "192", "memory": "2Ti", "pods": "110", "nvidia.com/gpu": "8"}
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": [{"type": "Ready", "status": "True"}],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "images": [{"names": [f"example.com/image-{n}@sha256:{n:064}"], "sizeBytes": 1 << 30} for n in range(50)],
    }
    return NODE.make({"name": name, "labels": labels}, status=status)


@contextlib.contextmanager
def kubelets(api: Api, folder: Path, logs: dict[str, bytes]) -> Iterator[None]:
    """Registers a node for each of `logs`. Any pod bound to one succeeds at once, with that log."""
    nodes_by_pod: dict[str, str] = {}
    streams, over = Streams(api), threading.Event()

    def finish(pod: Object, gone: bool) -> None:
        name = pod["metadata"]["name"]
        if name not in nodes_by_pod:
            nodes_by_pod[name] = pod["spec"]["nodeName"]
            container = {"name": "sweep", "state": {"terminated": {"exitCode": 0}}}
            status = {"phase": "Succeeded", "containerStatuses": [container]}
            pool.submit(api.request, "PATCH", f"{api.path(POD, name)}/status", {"status": status})

    def play() -> None:
        while not over.is_set():
            streams.deliver(0.2)

    with ThreadPoolExecutor(8) as pool, _log_server(folder, lambda pod: logs[nodes_by_pod[pod]]) as port:
        list(pool.map(lambda name: api.request("POST", api.path(NODE), _node(name, port)), logs))
        streams.watch(POD, "", finish)
        pool.submit(play)
        try:
            yield
        finally:
            streams.stop()
            over.set()


@contextlib.contextmanager
def _log_server(folder: Path, log_of: Callable[[str], bytes]) -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            log = log_of(self.path.split("/")[3])  # /containerLogs/NAMESPACE/POD/CONTAINER
            self.send_response(200)
            self.send_header("Content-Length", str(len(log)))
            self.end_headers()
            self.wfile.write(log)

        def log_message(self, *arguments: object) -> None:
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "crt", folder / "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
