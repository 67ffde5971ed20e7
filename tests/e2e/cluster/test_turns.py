"""Two runs never measure on one node at the same time. No worker asks for a GPU, which would keep them apart too."""

import time
from concurrent.futures import ThreadPoolExecutor

from nccl_sweep.components.kube.api import connect
from nccl_sweep.components.launch.manifests.spec import Launch
from nccl_sweep.components.launch.monitor import turns
from tests.support.cluster.runs import ENDLESS, HASTY, Runs, assert_swept, only
from tests.support.waiting import wait_until

NO_GPU = {"kubernetes.gpus_per_node": 0}


def _turn(runs, name, nodes, told=None, settings=None):
    config = runs.config(settings)
    launch = Launch(config=config, run_id=name, name=name, namespace=runs.namespace)
    return turns.turn(connect(config.kubernetes), launch, nodes, ([] if told is None else told).append)


def test_a_run_waits_for_an_earlier_one_on_its_nodes_and_one_in_another_namespace_stays_off_them(
    runs, cluster, make_namespace, leftovers, tmp_path
):
    later, foreign = (
        Runs(cluster, runs.namespace, tmp_path / "later"),
        Runs(cluster, make_namespace(), tmp_path / "far"),
    )
    later.preflight(NO_GPU)
    foreign.preflight(NO_GPU | HASTY)
    with ThreadPoolExecutor() as pool, runs.command(ENDLESS | NO_GPU | {"sweep.depth": "thorough"}) as earlier:
        runs.await_measurements()
        sweeping = pool.submit(later.sweep)
        waiting = f"waiting for the run {runs.record().run_id}"
        wait_until(lambda: any(waiting in progress.phase for progress in later.progress), waiting)
        assert "anti-affinity" in only(foreign.sweep(), "no-capacity").message
        assert {pod["metadata"]["labels"]["nccl-sweep/run"] for pod in runs.workers()} == {runs.record().run_id}
        earlier.terminate()
        earlier.communicate()
        assert_swept(sweeping.result(), cluster.nodes[:2])
    assert leftovers(runs.namespace) == []


def test_only_a_shared_node_makes_a_run_wait_and_only_for_so_long(runs):
    told, brief = [], {"kubernetes.waits.queue_s": 1}
    with _turn(runs, "first", ["a", "b"]) as first, _turn(runs, "apart", ["c"], told, brief) as apart:
        assert (first, apart, told) == (True, True, [])
        for name, nodes in (("sharing", ["b", "d"]), ("growing", [])):
            with _turn(runs, name, nodes, told, brief) as ours:
                assert (ours, told[-1].findings[0].code) == (False, "no-capacity")


def test_of_runs_that_start_together_one_goes_at_a_time(runs, monkeypatch):
    monkeypatch.setattr(turns, "_POLL_S", 0.1)
    events = []

    def run(name):
        with _turn(runs, name, ["a"]):
            events.append("in")
            time.sleep(0.5)
            events.append("out")

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ["d", "c", "b", "a"]))
    assert events == ["in", "out"] * 4


def test_a_place_lasts_while_it_is_renewed_and_expires_when_it_is_not(runs, cluster, monkeypatch):
    monkeypatch.setattr(turns, "_EXPIRY_S", 5)
    monkeypatch.setattr(turns, "_RENEW_S", 1)
    with _turn(runs, "killed", ["a"]):
        with _turn(runs, "impatient", ["a"], settings={"kubernetes.waits.queue_s": 16}) as ours:
            assert not ours
        monkeypatch.setattr(turns, "_RENEW_S", 3600)
        with _turn(runs, "next", ["a"], settings={"kubernetes.waits.queue_s": 60}) as ours:
            assert ours
