import pytest
import yaml

from nccl_sweep.components.core.hardware.selection import nccl_integer, parse_selection
from nccl_sweep.components.model.config.expect import machine_row
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import load_config
from nccl_sweep.components.preflight.variables import judge_variables
from tests.conftest import ROOT
from tests.support.trees import alarms

DEVICES = ["mlx5_0", "mlx5_1", "mlx5_10"]


@pytest.mark.parametrize(
    ("value", "selected"),
    [
        ("", DEVICES),
        ("mlx5_1", ["mlx5_1", "mlx5_10"]),
        ("=mlx5_1", ["mlx5_1"]),
        ("^mlx5_1", ["mlx5_0"]),
        ("^=mlx5_1", ["mlx5_0", "mlx5_10"]),
        ("=^mlx5_1", []),
        ("=mlx5_0,=mlx5_1", ["mlx5_0"]),
        ("mlx5_0, mlx5_1", ["mlx5_0"]),
        (",,mlx5_0:1,mlx5_1:2", ["mlx5_0"]),
        ("mlx5_0:x", []),
        ("mlx5_0::3:1", ["mlx5_0"]),
        ("mlx5_*", []),
        ("MLX5", []),
        ("^", []),
        ("x," * 32 + "mlx5", []),
    ],
)
def test_nccls_matching_rules(value, selected):
    assert [name for name in DEVICES if parse_selection("NCCL_IB_HCA", value).selects(name, 1)] == selected


def test_nccls_numbers():
    assert [nccl_integer(text) for text in ("0x10", "010", "4M", "true", " -1", "")] == [16, 8, 4, 0, -1, 0]


@pytest.mark.parametrize(
    ("name", "value", "fabric", "wanted"),
    [
        ("NCCL_IB_DISABLE", "1", "roce", ("setting-harmful", "fail")),
        ("NCCL_IB_DISABLE", "1", None, ("setting-harmful", "warn")),
        ("NCCL_IB_DISABLE", "1", "tcp", None),
        ("NCCL_IB_DISABLE", "true", "roce", None),
        ("NCCL_SHM_DISABLE", "0", None, None),
        ("NCCL_NET_GDR_LEVEL", "2", "infiniband", None),
        ("NCCL_MIN_CHANNELS", "8", None, ("setting-misspelt", "warn")),
        ("NCCL_FASTRAK_NUM_FLOWS", "2", None, None),
        ("NCCL_ASYNC_ERROR_HANDLING", "1", None, None),
        ("NCCL_SOCKET_IFNAME", "eth*", None, ("nccl-socket-ifname", "fail")),
        ("NCCL_SOCKET_IFNAME", "^lo,^docker", None, ("nccl-socket-ifname", "warn")),
        ("NCCL_IB_HCA", "^", None, ("nccl-ib-hca", "fail")),
        ("NCCL_ALGO", "rign", None, ("setting-misspelt", "fail")),
        ("NCCL_ALGO", "ring;allreduce:NVLS_TREE", None, ("setting-misspelt", "fail")),
        ("NCCL_PROTO", "Quantum", None, ("setting-misspelt", "warn")),
        ("NCCL_ALGO", "Ring,tree;allreduce:^NVLS", None, None),
    ],
)
def test_variables_without_a_node(name, value, fabric, wanted):
    assert alarms(judge_variables({name: value}, fabric)) == ({(*wanted, name)} if wanted else set())


def test_a_misspelling_is_corrected_unless_the_right_name_is_harmful():
    channels, fork = judge_variables({"NCCL_MIN_CHANNELS": "8", "RDMAV_FORM_SAFE": "1"})
    assert "NCCL_MIN_NCHANNELS" in channels.fix
    assert fork.fix.startswith("Remove it.")


def test_every_figure_in_the_machine_table_has_a_source():
    rows = yaml.safe_load((ROOT / "configs/machines/machines.yaml").read_text())
    assert {"p5", "a4x", "gb300"} <= rows.keys()
    assert all(row["source"] and row.get("sources", {}).keys() <= row["expected"].keys() for row in rows.values())


@pytest.mark.parametrize(
    ("machine_type", "name"),
    [
        ("p5e.48xlarge", "p5e"),
        ("Standard_ND96amsr_A100_v4", "nd-a100-v4"),
        ("DGXA100 920-23687-2531-001", "dgx-a100"),
        ("DGXH100", "dgx-h100"),
        ("p5.4xlarge", None),
        (None, None),
    ],
)
def test_machines_are_recognised(machine_type, name):
    assert getattr(machine_row(machine_type), "name", None) == name


def test_the_configuration_takes_a_bare_off_and_an_instance_type():
    config = load_config("local", ["checks.pcie-acs=off", "machine=p5.48xlarge", "expect.min_driver=550"])
    assert (config.checks, config.machine, config.expect.min_driver) == ({"pcie-acs": "off"}, "p5", "550")


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("checks.pcie-asc=off", "did you mean pcie-acs"),
        ("checks.pcie-acs=loud", "choose from off, warn, fail"),
        ("machine=p9", "choose from p4d"),
        ("expect.rdma_ports=-1", "expect.rdma_ports: -1"),
    ],
)
def test_bad_expectations_are_refused(override, words):
    with pytest.raises(InputError, match=words):
        load_config("local", [override])
