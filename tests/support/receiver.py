"""A web server that keeps what it is sent, in place of Slack and a Pushgateway."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler, host="127.0.0.1"):
    with ThreadingHTTPServer((host, 0), handler) as server:
        server.url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Keeper(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            (self.command, self.path, self.rfile.read(int(self.headers["Content-Length"])).decode())
        )
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.end_headers()

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def receiver(host="127.0.0.1"):
    with serving(_Keeper, host) as server:
        server.received, server.statuses = [], []
        server.secret = {
            "NCCL_SWEEP_WEBHOOK_URL": f"{server.url}/hook/T0PSECRET",
            "NCCL_SWEEP_PUSHGATEWAY_URL": f"{server.url}/gateway",
        }
        server.messages = lambda: [json.loads(body)["text"] for _, path, body in server.received if "/hook/" in path]
        server.pushes = lambda: {path: body for _, path, body in server.received if path.startswith("/gateway")}
        yield server
