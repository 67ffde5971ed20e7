"""Failure paths of node 0 and the agents that a whole run reaches only by chance."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from nccl_sweep.components.core.protocol.channel import HEARTBEAT_S, Channel
from nccl_sweep.components.core.protocol.frames import FrameReader
from nccl_sweep.components.core.protocol.membership import Keys, join
from nccl_sweep.components.core.types.workloads import CommandResult
from nccl_sweep.components.launch.manifests.bundle import node_zip
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.model.plan import Plan
from nccl_sweep.components.node.agent.host import interface_of
from nccl_sweep.components.node.agent.rank_process import Answer
from nccl_sweep.components.node.coordinator.members import Members, Node
from nccl_sweep.components.node.coordinator.process_group import GroupFailure, Member
from nccl_sweep.components.node.phases.workloads import _shortened
from nccl_sweep.components.node.program import coordinate


def failure(*states):
    node = Node(index=0, name="a", address="", gpus=0, channel=None)
    members = [Member(node, rank) for rank in range(len(states))]
    return GroupFailure(members, [Answer(state=state, error=f"({state})") for state in states])


@pytest.mark.parametrize(
    ("states", "named", "reason"),
    [
        (("waiting", "absent"), [1], "rank 1 on a (absent)"),
        (("absent", "exited", "raised"), [1], "rank 1 on a (exited)"),
        (("absent", "raised"), [], "rank 1 on a raised (raised)"),
        (("exited", "exited"), [], "rank 0 on a (and 1 more) (exited)"),
    ],
)
def test_a_rank_that_is_only_late_after_anothers_failure_is_not_blamed(states, named, reason):
    failed = failure(*states)
    assert ([member.local_rank for member, _ in failed.culprits], str(failed)) == (named, reason)


def test_a_host_that_never_comes_and_one_that_goes_as_its_ranks_start_are_told_of_and_not_blamed(capsys):
    keys = Keys(configuration="", secret="ours")

    async def agent(index, port):
        channel = Channel(*await asyncio.open_connection("127.0.0.1", port))
        await join(
            channel, keys, {"name": f"n{index}", "index": index, "gpus": 0, "address": "127.0.0.1", "node_count": 3}
        )
        values = {
            "call_ranks": [{"state": "done", "value": {"engine": "torch", "gpus": 0, "software": {}}}],
            "scan_logs": {},
        }
        async for request in channel.messages():
            if index == 1 or "end" in request:
                break
            channel.send({"id": request["id"], "value": values[request["function"]]})
        channel.close()

    async def run():
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        members = Members(3, keys)
        await members.listen(port)
        config = load_config("local", ["timeouts.straggler_s=0.01"])
        job_spec = Plan(run_id="r", started_at=datetime.now(UTC), config=config).job_spec(2)
        await asyncio.gather(coordinate(job_spec, members, asyncio.Event()), agent(0, port), agent(1, port))

    asyncio.run(run())
    reader = FrameReader()
    updates = [update for line in capsys.readouterr().out.splitlines() for update in reader.feed(line)]
    said = [(f.code, f.status, f.node) for update in updates for f in update.findings if f.status in ("warn", "fail")]
    assert (said, updates[-1].complete) == ([("nodes-missing", "warn", None), ("node-lost", "warn", "n1")], False)


def test_an_agent_that_comes_after_the_end_gives_up_and_says_why(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"--nnodes 2 --node-rank 1 --master-addr 127.0.0.1 --master-port {closed.getsockname()[1]}"
        done = cli("run", "--set", "timeouts.join_s=0.1", *place.split())
    assert done.returncode == 3 and "that its run has not ended" in done.stderr


def test_a_port_that_is_taken_is_named_as_the_cause(invoke, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        place = f"--nnodes 2 --node-rank 0 --master-addr 127.0.0.1 --master-port {taken.getsockname()[1]}"
        done = invoke("run", "--json", "--out", tmp_path, *place.split())
    (finding,) = (finding for finding in json.loads(done.stdout)["findings"] if finding["status"] == "warn")
    assert (done.returncode, finding["code"]) == (3, "cannot-start")
    assert "already in use" in finding["message"]


def test_silence_ends_a_connection_but_standing_still_does_not():
    async def run():
        ours, theirs = socket.socketpair()
        channel = Channel(*await asyncio.open_connection(sock=ours))
        beating = asyncio.create_task(channel.beat(2 * HEARTBEAT_S))
        receiving = asyncio.create_task(channel.receive())
        await asyncio.sleep(0)
        with theirs:
            theirs.sendall(b'{"late": true}\n')
            time.sleep(2 * HEARTBEAT_S)  # the whole limit, as when the log is blocked
            first = await receiving
            beating.cancel()
            return first, (await asyncio.gather(channel.receive(), channel.beat(0)))[0]

    assert asyncio.run(run()) == ({"late": True}, None)


def test_a_command_that_fails_on_a_thousand_nodes_keeps_a_bounded_part_of_its_output():
    output = "x" * 8000 + "the end"
    results = [CommandResult(node=str(n), exit_status=int(n > 500), duration_s=1, output=output) for n in range(1000)]
    kept = [result.output for result in _shortened(results)]
    assert kept[0] == kept[501] == output
    assert sum(map(len, kept)) < 512 << 10 and all(text.endswith("the end") for text in kept)


def test_an_address_of_either_family_leads_to_its_interface():
    assert interface_of("127.0.0.1") == "lo"
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    assert interface_of("::1") == "lo"


def test_a_failure_is_explained_by_the_warnings_of_its_own_call_alone(tmp_path):
    (tmp_path / "node.zip").write_bytes(node_zip())
    log = tmp_path / "nccl.log"
    log.write_text("a:1:1 [0] enqueue.cc:1 NCCL WARN Error : no algorithm/protocol available\n")
    ours, theirs = socket.socketpair()
    command = [sys.executable, tmp_path / "node.zip", "rank", "--engine", "nccl", "--channel", str(theirs.fileno())]
    environment = {**os.environ, "LOCAL_RANK": "0", "NCCL_DEBUG_FILE": str(log)}
    with subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], stderr=subprocess.DEVNULL), ours:
        theirs.close()
        ours.sendall(b'{"function": "cell:sample", "arguments": {"batch": 1, "rounds": 1}}\n')
        with ours.makefile() as answers:
            assert json.loads(answers.readline()) == {"state": "raised", "error": "AssertionError: "}
