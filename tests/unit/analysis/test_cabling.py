import json
from dataclasses import replace

import pytest

from nccl_sweep.components.core.types.registry import new_finding
from nccl_sweep.components.model.record import write_record
from tests.conftest import ROOT
from tests.support.runs import on_infiniband, sweep


@pytest.fixture
def analyzed(invoke, tmp_path):
    """Eight nodes, with each rail on a switch of its own."""

    def guid(node, rail):
        return f"0002c9030{node}a{rail}0000"

    lines = [
        'Switch\t64 "S-00000000000000b0"\t\t# "leaf" base port 0 lid 1 lmc 0',
        '[1]\t"S-00000000000000ff"[9]\t# "spine"',
    ]
    for node in range(8):
        for rail in range(8):
            lines += ["", f"caguid=0x{guid(node, rail)}", f'Ca\t1 "H-{guid(node, rail)}"\t\t# "n{node} mlx5_{rail}"']
            lines.append(
                f'[1]({guid(node, rail)[3:]}) \t"S-00000000000000b{rail}"[{node + 1}]\t\t# lid 4 "leaf" lid 1 4xNDR'
            )
    (tmp_path / "fabric.txt").write_text("\r\n".join(lines))

    def analyze(*slow):
        record = on_infiniband(sweep(nodes=8))
        for node, facts in enumerate(record.facts):
            guids = (":".join(guid(node, rail)[at : at + 4] for at in range(0, 16, 4)) for rail in range(8))
            facts.ports[:] = [replace(port, guid=own) for port, own in zip(facts.ports, guids, strict=True)]
        record.findings = [
            new_finding("slow-rail", "Slow.", node=f"n{node}", device=f"mlx5_{rail}") for node, rail in slow
        ]
        write_record(record, tmp_path / "run.json")
        for _ in range(2):  # analysing again changes nothing
            options = ["--set", f"search.ibnetdiscover={tmp_path / 'fabric.txt'}", "--json"]
            (tmp_path / "run.json").write_text(invoke("analyze", tmp_path, *options).stdout)
        return [f for f in json.loads((tmp_path / "run.json").read_text())["findings"] if f["status"] == "fail"]

    return analyze


def test_a_blamed_nic_comes_with_its_switch_and_port(analyzed):
    first, _ = analyzed((2, 5), (3, 5))
    assert first["message"] == "Slow. It is cabled to port 3 of the switch leaf (0x00000000000000b5)."


def test_slow_nics_on_one_switch_blame_it_once(analyzed):
    other, switch = analyzed((0, 1), (4, 1), (6, 1), (6, 2))
    assert (other["node"], other["device"]) == ("n6", "mlx5_2")
    assert (switch["code"], switch["node"], switch["nodes"]) == ("slow-switch", None, ["n0", "n4", "n6"])


def test_another_file_is_refused(invoke):
    log = ROOT / "tests/data/cases/h200-two-nodes.txt"
    done = invoke("analyze", log, "--set", f"search.ibnetdiscover={log}")
    assert done.returncode == 2 and "shows no adapter" in done.stderr
