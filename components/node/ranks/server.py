"""A rank's process: it runs the functions of this package that its agent names, one at a time."""

import gc
import importlib
import json
import os
import queue
import socket
import threading
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from ...core.types.codec import to_line
from .device import Rank, choose_engine

Message = dict[str, Any]
_MAX_ERROR_CHARACTERS = 600


def serve_calls(descriptor: int, engine: str) -> NoReturn:
    connection, sending = socket.socket(fileno=descriptor), threading.Lock()
    calls: queue.SimpleQueue[Message] = queue.SimpleQueue()
    rank = Rank(local_rank=int(os.environ["LOCAL_RANK"]), wanted_engine=engine)

    def send(message: Message) -> None:
        with sending:
            connection.sendall(to_line(message))

    def listen() -> None:
        """In a thread, so that a rank that waits in a collective still answers, and still ends with its agent."""
        try:
            for message in map(json.loads, connection.makefile("rb")):
                if "ping" in message:
                    send({"arrived": rank.arrived})
                else:
                    rank.arrived = False
                    calls.put(message)
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # importing torch makes many objects and little garbage, and collecting takes a sixth of its time
    with suppress(Exception):  # while the job gathers; node 0's first call meets the same error, and reports it
        choose_engine(engine)
    gc.freeze()
    gc.enable()
    while True:
        send(_answer(rank, calls.get()))


def _answer(rank: Rank, call: Message) -> Message:
    module, _, name = call["function"].partition(":")
    rank.new_log_lines()  # a warning from an earlier call explains nothing in this one
    try:
        function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return {"state": "done", "value": function(rank, **call["arguments"])}
    except Exception as error:
        traceback.print_exc()
        # The library's message can leave out NCCL's reason, which is then only in the log.
        warnings = [line.partition("NCCL WARN ")[2] for line in rank.new_log_lines() if "NCCL WARN " in line]
        # The first is usually the cause, unless it is a harmless one from when the communicator was formed.
        telling = [warning[: _MAX_ERROR_CHARACTERS // 3] for warning in dict.fromkeys(warnings[:1] + warnings[-1:])]
        words = " ".join(" ".join([*telling, str(error)]).split())
        return {"state": "raised", "error": f"{type(error).__name__}: {words}"[:_MAX_ERROR_CHARACTERS]}
