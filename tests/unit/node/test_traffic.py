from nccl_sweep.components.core.hardware.counters import Snapshot
from nccl_sweep.components.node.agent.traffic import Watch, nics_since

SIZE = 1 << 20


def test_only_the_channels_of_the_pair_tests_name_a_nic(tmp_path):
    start = (
        "a:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.1<0>\n"
        "a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA\n"
    )
    log = tmp_path / "rank.nccl"
    log.write_text(start + "a:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/1/GDRDMA\n")

    assert nics_since(log, 0) == ["mlx5_0", "mlx5_1"]
    assert nics_since(log, len(start)) == ["mlx5_1"]


def watched(**grown):
    watch = Watch()
    before = Snapshot(counters={device: dict.fromkeys(more, 5) for device, more in grown.items()})
    watch.add(before, Snapshot(counters={d: {name: 5 + n for name, n in more.items()} for d, more in grown.items()}))
    return watch


def test_a_rank_on_its_neighbours_nic_names_that_one():
    watch = watched(
        mlx5_4={"sent_bytes": 300}, mlx5_5={"sent_bytes": 4 * SIZE, "symbol_error": 30, "port_xmit_wait": 9}
    )
    view = watch.view("gpu4", [], SIZE)
    assert (view.nics, view.errors) == (["mlx5_5"], {"mlx5_5": {"symbol_error": 30}})


def test_without_log_or_traffic_no_nic_is_named():
    assert watched(mlx5_4={"sent_bytes": 300}).view("gpu4", [], SIZE).nics == []
