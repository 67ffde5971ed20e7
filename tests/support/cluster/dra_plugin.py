"""A stand-in for DRA drivers on a node: it tells the kubelet that every claim is prepared. It ends with its input."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


class Plugin(grpc.GenericRpcHandler):
    def __init__(self, driver, socket):
        words = ("DRAPlugin", driver, str(socket), "v1.DRAPlugin")
        self._info = b"".join(field(number, word.encode()) for number, word in enumerate(words, 1))

    def service(self, call):
        def answer(request, _):
            uids = re.findall(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", request)
            claims = b"".join(field(1, field(1, uid) + field(2, b"")) for uid in uids)
            return self._info if call.method.endswith("GetInfo") else claims

        return None if "Health" in call.method else grpc.unary_unary_rpc_method_handler(answer)


if __name__ == "__main__":
    servers = {Path(f"/var/lib/kubelet/plugins_registry/{driver}.sock"): driver for driver in sys.argv[1:]}
    for socket, driver in servers.items():
        servers[socket] = grpc.server(ThreadPoolExecutor(2), [Plugin(driver, socket)])
        servers[socket].add_insecure_port(f"unix:{socket}")
        servers[socket].start()
    print("serving", flush=True)
    sys.stdin.read()
    for socket, server in servers.items():
        server.stop(0)
        socket.unlink(missing_ok=True)
