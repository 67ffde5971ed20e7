import random

import pytest

from nccl_sweep.components.core.hardware.topology import domains, tier_labels, tiers
from nccl_sweep.components.report.document import HeatMap
from nccl_sweep.components.report.pages.nodes import rails
from tests.support.simulated_racks import Racks

UNEVEN = [18, 18, *random.Random(3).choices(range(1, 19), k=54)]
SIZES = pytest.mark.parametrize(
    "sizes", [[18, 1], [17, 17], [18, 2, 9], UNEVEN[:7], UNEVEN], ids=lambda s: f"{len(s)}-{s[1]}"
)


def alarms(record):
    return [f for f in record.findings if f.status in ("warn", "fail")]


@SIZES
def test_healthy_racks_pass_one_by_one(sizes):
    record = Racks(sizes).run()
    assert (alarms(record), record.assessment.rating) == ([], "good")
    assert sum(f.code == "slow-rack" for f in record.findings) == sum(size > 1 for size in sizes)
    assert {m.variant for m in record.pair_measurements} == {None, "nvlink-off"}


@SIZES
def test_a_node_is_named_with_the_link_that_is_slow(sizes):
    simulated = Racks(sizes)
    simulated.nvlink["r0n3"], simulated.nics["r0n8"] = 0.7, 0.7
    found = alarms(simulated.run())
    assert {(f.node, "Over NVLink" in f.message) for f in found if f.node} == {("r0n3", True), ("r0n8", False)}
    assert {f.code for f in found if not f.node} <= {"slow-rack", "below-published"}


@SIZES
def test_a_slow_rack_is_one_finding(sizes):
    simulated = Racks(sizes)
    simulated.nvlink = {name: 0.55 for name, rack in simulated.rack.items() if rack == 0}
    (finding,) = alarms(simulated.run())
    assert (finding.code, finding.status, finding.nodes) == ("slow-rack", "fail", list(simulated.nvlink))


@SIZES
def test_a_slow_uplink_blames_no_node(sizes):
    simulated = Racks(sizes)
    simulated.uplinks[0] = 0.6
    found = alarms(simulated.run())
    assert {(f.code, f.node) for f in found} == {("slow-uplink", None)}
    assert any("rack u0.1" in finding.message for finding in found) or sizes == [18, 1]
    if len(sizes) > 3:
        assert [(f.status, f.nodes[0], len(f.nodes)) for f in found] == [("fail", "r0n0", 18)]


@pytest.mark.parametrize("slow", ["r0n0", "r0n1", "r0n2"])
def test_a_slow_node_behind_a_slow_uplink_is_still_named(slow):
    simulated = Racks([3, 3])
    simulated.nics[slow], simulated.uplinks[0] = 0.6, 0.5
    assert {(f.code, f.node) for f in alarms(simulated.run())} == {("slow-node", slow), ("slow-uplink", None)}


def test_nics_that_are_all_slow_fail_though_nvlink_hides_them():
    simulated = Racks([18])
    simulated.nics = dict.fromkeys(simulated.rack, 0.1)
    assert [(f.code, f.status) for f in alarms(simulated.run())] == [("below-ceiling", "fail")]


def test_the_report_draws_racks_and_frames_the_blamed_part():
    simulated = Racks([3, 4])
    simulated.nics["r1n2"] = 0.5
    (shown,) = (block for block in rails(simulated.run()) if isinstance(block, HeatMap))
    assert shown.racks == ["rack u0.1"] * 3 + ["rack u1.1"] * 4
    assert shown.blamed == {("r1n2", f"rail {rail}") for rail in range(4)}


@pytest.mark.parametrize(("values", "count"), [(["0000-00.0"] * 2, 0), (["a.1", "b.1"], 0), (["a.1", "a.1", "a.2"], 2)])
def test_a_domain_counts_only_where_nodes_share_one(values, count):
    assert len(domains({str(node): {"nvidia.com/gpu.clique": value} for node, value in enumerate(values)})) == count


def test_tiers_come_from_the_clouds_labels_or_else_from_kueues():
    layer = "topology.k8s.aws/network-node-layer-"
    places = {
        node: {f"{layer}3": "x", f"{layer}2": block, "row": "1"} for node, block in zip("abc", "112", strict=True)
    }
    labels = tier_labels(places.values(), [["row"]])
    assert labels == [f"{layer}3", f"{layer}2"]
    assert tiers(places, labels)[0] == {
        "a": "layer-3 x of layer-2 1",
        "b": "layer-3 x of layer-2 1",
        "c": "layer-3 x of layer-2 2",
    }
    assert tier_labels([{"row": "1"}], [["absent"], ["row"]]) == ["row"]
