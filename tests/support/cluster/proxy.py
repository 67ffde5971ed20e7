"""A TCP relay on loopback in front of the API server, which a test can cut."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


def _cut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    _cut(source)
    _cut(target)


class ApiProxy(socketserver.ThreadingTCPServer):
    """Clients that use `kubeconfig` reach the API server through this relay."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, cluster, kubeconfig):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        upstream = urlsplit(cluster.client.configuration.host)
        self._upstream = upstream.hostname, upstream.port or 443
        self._open = set()
        self._away = False
        self.kubeconfig = cluster.write_kubeconfig(kubeconfig, server=f"https://127.0.0.1:{self.server_address[1]}")

    def finish_request(self, request, client_address):
        self._open.add(request)
        if not self._away:
            with socket.create_connection(self._upstream) as upstream:
                threading.Thread(target=_pump, args=(upstream, request), daemon=True).start()
                _pump(request, upstream)
        self._open.discard(request)

    def drop_streams(self):
        """Cut every open connection, watches and logs among them. Returns how many there were."""
        connections = self._open.copy()
        for connection in connections:
            _cut(connection)
        return len(connections)

    @contextlib.contextmanager
    def away(self):
        """Cut every connection, and hang up on new ones until the block ends."""
        self._away = True
        self.drop_streams()
        try:
            yield
        finally:
            self._away = False
