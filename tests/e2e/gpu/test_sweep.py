import pytest

pytestmark = pytest.mark.gpu

EVERY_COLLECTIVE = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "alltoall", "sendrecv"]


def wrong_due(m):
    return None if m["in_place"] and m["collective"] in ("alltoall", "sendrecv") else 0


@pytest.fixture(scope="module", params=[2, 4])
def record(request, sweep):
    grid = {
        "ranks_per_node": request.param,
        "share_gpu": True,
        "collectives": EVERY_COLLECTIVE,
        "algorithms": ["default", "nvls", "ring", "tree"],
        "protocols": ["default", "ll", "simple"],
        "min_bytes": 64,
        "max_bytes": "2M",
        "step_factor": 8,
    }
    return sweep(f"{request.param}-ranks", {"cluster": "one-gpu", "sweep": grid})


def test_every_cell_is_reached_and_right(record):
    assert (record["backend"], record["engine"], record["site"]["shared_gpu"]) == ("nccl", "nccl", True)
    assert len(record["measurements"]) == record["planned_cells"]
    assert {m["collective"] for m in record["measurements"]} == set(EVERY_COLLECTIVE)
    for m in record["measurements"]:
        if m["algorithm"] != "nvls":
            assert (m["status"], m["wrong"], m["timing"]) == ("ok", wrong_due(m), "eager"), m


@pytest.mark.parametrize("algorithm", ["ring", "tree"])
@pytest.mark.parametrize("protocol", ["ll", "simple"])
def test_the_log_confirms_what_was_asked_for(record, algorithm, protocol):
    cells = [m for m in record["measurements"] if (m["algorithm"], m["protocol"]) == (algorithm, protocol)]
    assert {(m["observed_algorithm"], m["observed_protocol"]) for m in cells} == {(algorithm, protocol)}


def test_nccls_own_choice_is_recorded_where_it_logs_one(record):
    for m in record["measurements"]:
        if m["algorithm"] == "default":
            assert (m["observed_algorithm"] is None) == (m["collective"] in ("alltoall", "sendrecv")), m


def test_nvls_is_unsupported_and_the_sweep_goes_on(record):
    algorithms = [m["algorithm"] for m in record["measurements"]]
    assert {(m["status"], m["time_us"]) for m in record["measurements"] if m["algorithm"] == "nvls"} == {
        ("unsupported", None)
    }
    assert algorithms.index("nvls") < algorithms.index("ring")
    assert record["verdict"] in ("pass", "warn")


@pytest.mark.parametrize(("timing", "most_us"), [("eager", 15), ("graph", 3)])
def test_the_timer_is_not_limited_by_python(sweep, timing, most_us):
    grid = {"timing": timing, "ranks_per_node": 1, "collectives": ["all_gather"], "min_bytes": 16, "max_bytes": 16}
    out_of_place, in_place = sweep("1-rank", {"sweep": grid})["measurements"]
    assert (out_of_place["in_place"], out_of_place["wrong"]) == (False, 0)
    assert 0 < out_of_place["time_us"] < most_us
    assert (in_place["status"], in_place["time_us"]) == ("skipped", None)


@pytest.mark.parametrize(
    ("engine", "timing"), [("auto", "eager"), ("auto", "graph"), ("torch", "eager"), ("torch", "graph")]
)
def test_every_type_and_the_training_check(sweep, engine, timing):
    dtypes = ["float32", "float16", "bfloat16", "float64", "int8", "uint8", "int32", "int64"]
    grid = {
        "ranks_per_node": 3,
        "share_gpu": True,
        "collectives": EVERY_COLLECTIVE,
        "algorithms": ["default"],
        "dtypes": dtypes,
        "min_bytes": 100_000,
        "max_bytes": "1024G",
        "step_factor": 1 << 22,
        "engine": engine,
        "timing": timing,
        "depth": "quick",
    }
    record = sweep("types", {"sweep": grid, "training": {"steps": 5}})
    assert {m["dtype"] for m in record["measurements"]} == set(dtypes)
    for m in record["measurements"]:
        due = ("ok", wrong_due(m), timing) if m["size_bytes"] <= 100_000 else ("skipped", None, None)
        assert (m["status"], m["wrong"], m["timing"]) == due, m
    assert record["training"]["samples_per_s"] > 0
