"""The client against a scripted server on loopback, for answers that a real one gives only under strain."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from nccl_sweep.components.core.protocol.frames import to_frames
from nccl_sweep.components.core.protocol.updates import Update
from nccl_sweep.components.core.types.findings import Finding
from nccl_sweep.components.kube.api import ApiError, connect
from nccl_sweep.components.kube.kinds import NODE, POD
from nccl_sweep.components.kube.watching import Streams
from nccl_sweep.components.launch.manifests.render import example_launch
from nccl_sweep.components.launch.monitor.follow import Follower
from nccl_sweep.components.model.config.kubernetes import Kubernetes
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import load_config


@pytest.fixture
def serve(tmp_path):
    """`answer(path, query)` gives a status, and an object or text."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                status, body = answer(url.path, dict(parse_qsl(url.query)))
                self.send_response(status)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.do_GET()

            def log_message(self, *arguments):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "from-context"}}],
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(settings))
        return connect(Kubernetes(kubeconfig=str(tmp_path / "kubeconfig")))

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def page(*items, **metadata):
    items = [item if isinstance(item, dict) else {"metadata": {"name": item, "uid": item}} for item in items]
    return 200, {"metadata": {"resourceVersion": "1"} | metadata, "items": items}


def test_lists_are_paged_and_429_is_retried(serve):
    answers, tokens = [page("a", **{"continue": "more"}), (429, "Too many requests"), page("b")], []
    api = serve(lambda path, query: tokens.append(query.get("continue")) or answers.pop(0))
    assert [item["metadata"]["name"] for item in api.items(NODE)] == ["a", "b"]
    assert (tokens, api.namespace) == ([None, "more", "more"], "from-context")


def test_a_conflict_over_a_quota_is_retried(serve):
    conflict = 409, {"message": 'Operation cannot be fulfilled on resourcequotas "gke-resource-quotas"'}
    answers = [conflict, page(), conflict, page(), (201, {"made": True})]
    assert serve(lambda path, query: answers.pop(0)).create(POD.make({"name": "a"})) == {"made": True}


def test_a_refusal_is_given_in_the_server_s_words(serve):
    with pytest.raises(ApiError, match=r"^nodes is forbidden$"):
        list(serve(lambda path, query: (403, {"message": "nodes is forbidden"})).items(NODE))


def test_an_expired_watch_lists_again_and_notices_what_went_meanwhile(serve):
    lists, seen = [page("a", "b"), page("b", "c", resourceVersion="2")], []
    expired = json.dumps({"type": "ERROR", "object": {"code": 410, "message": "too old"}}) + "\n"

    def answer(path, query):
        return (200, expired if query["resourceVersion"] == "1" else "") if "watch" in query else lists.pop(0)

    streams, deadline = Streams(serve(answer)), time.monotonic() + 60
    streams.watch(POD, "", lambda pod, gone: seen.append((pod["metadata"]["name"], gone)))
    while len(seen) < 5 and time.monotonic() < deadline:
        streams.deliver(0.05)
    streams.stop()
    assert seen == [("a", False), ("b", False), ("b", False), ("c", False), ("a", True)]


def test_a_lost_frame_is_reported_and_what_follows_it_is_kept(serve):
    updates = [Update(findings=[Finding(code=code, status="pass", message="")]) for code in ("first", "lost", "third")]
    frames = [next(to_frames(n, [update])) for n, update in enumerate([*updates, Update(complete=True)])]
    pod = {
        "metadata": {"name": "x-0", "uid": "0", "labels": {"nccl-sweep/node-rank": "0", "nccl-sweep/role": "worker"}},
        "spec": {"nodeName": "a", "containers": [{"name": "sweep"}]},
        "status": {"containerStatuses": [{"name": "sweep", "state": {"terminated": {"exitCode": 0}}}]},
    }

    def answer(path, query):
        if path.endswith("/log"):
            return 200, "\n".join(frames[:1] + frames[2:])
        return (200, "") if "watch" in query else page(pod) if path.endswith("/pods") else page()

    told = []
    Follower(serve(answer), example_launch(load_config("tcpxo-pods"), "x", None), told.append).run(lambda limit_s: None)
    codes = [finding.code for update in told for finding in update.findings]
    assert codes == ["first", "third", "results-lost"]
    assert told[-1].complete is False


@pytest.mark.parametrize("text", [None, "", "token: [hunter2", "- hunter2", "clusters: hunter2"])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=str(tmp_path / "config")) as refused:
        connect(Kubernetes(kubeconfig=str(tmp_path / "config")))
    assert "hunter2" not in str(refused.value)
