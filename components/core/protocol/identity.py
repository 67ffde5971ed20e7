"""What a node is called."""

import os
import socket


def node_name() -> str:
    return os.environ.get("NODE_NAME") or socket.gethostname()
