"""Only the hosts of a run can join it."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from nccl_sweep.components.core.protocol.channel import Channel
from nccl_sweep.components.core.protocol.membership import Keys, Refused, join
from nccl_sweep.components.launch.shared_secret import secret_variables
from nccl_sweep.components.node.coordinator.members import Members
from tests.conftest import COMMAND
from tests.support.running import free_port

OURS = Keys(configuration="ours", secret="ours")
AT_HOME = Keys(configuration="ours", secret="ours", secret_required=False)
ANOTHER_HOME = Keys(configuration="ours", secret="theirs", secret_required=False)


def joined(keys, *comers, count=2):
    """Which of the (name, rank, keys) are in the run, and what the others were refused for."""

    async def run():
        members, port, refused, channels = Members(count, keys), free_port(), {}, []
        await members.listen(port)
        for name, index, theirs in [("node0", 0, keys), *comers]:
            channels.append(Channel(*await asyncio.open_connection("127.0.0.1", port)))
            hello = {"name": name, "index": index, "gpus": 0, "address": "127.0.0.1", "node_count": count}
            try:
                await join(channels[-1], theirs, hello)
            except Refused as error:
                refused[name] = error.args[0]
        nodes = await members.gather(1, 1, 0)
        for channel in channels:
            channel.close()
        await members.dismiss()
        return [node.name for node in nodes[1:]], refused

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (OURS, Keys(configuration="ours", secret="theirs"), "secret"),
        (OURS, ANOTHER_HOME, "secret"),
        (ANOTHER_HOME, OURS, "secret"),
        (OURS, Keys(configuration="theirs", secret="ours"), "configuration"),
        (AT_HOME, Keys(configuration="theirs", secret="theirs", secret_required=False), "configuration"),
    ],
)
def test_a_host_of_another_run_is_refused_and_leaves_its_place_free(ours, theirs, reason):
    assert joined(ours, ("other", 1, theirs), ("own", 1, ours)) == (["own"], {"other": reason})


def test_hosts_that_share_nothing_join_by_their_configuration():
    assert joined(AT_HOME, ("own", 1, ANOTHER_HOME)) == (["own"], {})


def test_once_a_host_shows_that_the_home_folder_is_shared_all_need_its_secret():
    comers = [("early", 1, ANOTHER_HOME), ("own", 1, AT_HOME), ("late", 2, ANOTHER_HOME)]
    assert joined(AT_HOME, *comers, count=3) == (["own"], {"late": "secret"})


def test_an_agent_takes_no_requests_from_a_server_that_proves_nothing():
    async def run():
        ours, theirs = socket.socketpair()
        channel = Channel(*await asyncio.open_connection(sock=ours))
        with theirs, contextlib.closing(channel):
            theirs.sendall(b'{"challenge": "1"}\n{"id": 0, "module": "host", "function": "kill_ranks"}\n')
            await join(channel, OURS, {})

    with pytest.raises(Refused):
        asyncio.run(run())


def test_hosts_that_start_at_once_get_one_private_secret_which_a_network_home_requires(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    mounts = tmp_path / "mounts"
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nauto {tmp_path} autofs rw 0 0\nserver:/home {tmp_path} nfs4 rw 0 0\n")
    with ThreadPoolExecutor(8) as pool:
        (secret,) = {found["NCCL_SWEEP_SECRET"] for found in pool.map(secret_variables, [8] * 8, [mounts] * 8)}
    (file,) = (tmp_path / ".config/nccl-sweep").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    mounts.write_text("/dev/a / ext4 rw 0 0\n")
    assert secret_variables(8, mounts) == {"NCCL_SWEEP_SECRET_IF_SHARED": secret}
    monkeypatch.setenv("HOME", str(mounts))
    assert secret_variables(8, mounts) == {}


def test_real_hosts_join_only_with_the_same_configuration_and_secret(tmp_path):
    settings = ["sweep={collectives: all_reduce, min_bytes: 1K, max_bytes: 1K, ranks_per_node: 1}", "command.run=env"]
    place = ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", str(free_port())]

    def host(name, rank, secret, *more):
        options = [word for setting in (*settings, *more) for word in ("--set", setting)]
        command = [*COMMAND, "run", "--out", tmp_path, "--node-rank", str(rank), *place, *options]
        environment = os.environ | {"NODE_NAME": name, "NCCL_SWEEP_SECRET": secret}
        process = stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        first = host("first", 0, "hunter2")
        others = {"configuration": host("x", 1, "hunter2", "cluster=other"), "secret": host("y", 1, "hunter3")}
        for reason, other in others.items():
            assert f"node 0 has another {reason}" in other.communicate()[1] and other.returncode == 2
        assert (host("second", 1, "hunter2").wait(), first.wait()) == (0, 0)
    text = (tmp_path / "run.json").read_text()
    assert json.loads(text)["nodes"] == ["first", "second"] and "NCCL_SWEEP_SECRET" not in text
