import pytest

pytestmark = pytest.mark.netns


def test_a_link_that_lost_15_percent_fails_the_sixth_run(hosts, tmp_path):
    network = hosts(2)
    network.limit(80)
    config = {
        "cluster": "shaped",
        "locate": "never",
        "history": {"url": str(tmp_path / "history")},
        "sweep": {"min_bytes": "256K", "max_bytes": "2M", "depth": "quick"},
    }
    for _ in range(5):
        run = network.run(config)
        assert run.exit_status == 0, run.output

    network.limit(0.85 * 80, host=1)
    run = network.run(config)

    assert run.exit_status == 1, run.output
    record = run.record
    assert record["assessment"]["baseline_runs"] == 5
    findings = [finding for finding in record["findings"] if finding["code"] == "regression"]
    assert (record["verdict"], findings[0]["status"]) == ("fail", "fail"), run.output
    assert "still there when measured again" in findings[0]["message"]
    in_sweep = record["assessment"]["regressions"][0]
    assert in_sweep["confirmed"] and not in_sweep["nodes"]
    assert 0.10 <= in_sweep["loss"] <= 0.25
    assert {finding["node"] for finding in findings} == {None}, "of two hosts, neither can be singled out"
    assert [m["nodes"] for m in record["pair_measurements"]] == [network.names]
    assert len(list((tmp_path / "history" / "shaped").glob("*.json"))) == 6
