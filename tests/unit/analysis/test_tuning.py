import dataclasses
import json

import pytest

from nccl_sweep.components.analysis.tuning.advice import advise, why_no_advice
from nccl_sweep.components.core.types.cells import Measurement
from nccl_sweep.components.core.types.software import Software
from nccl_sweep.components.model.config.locating import Tuning
from nccl_sweep.components.model.record import Record, Site, write_record
from nccl_sweep.components.report.document import Table
from nccl_sweep.components.report.pages.sweep import sweep_sections

SIZES = [1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18]
EVEN, SMALL_GAIN, TRADE = [100] * 5, [70, 70, 100, 100, 100], [70, 70, 100, 150, 200]


def curve(times_us, asked="default/default", ran="ring/simple", collective="all_reduce", **fields):
    words = dict(zip(("algorithm", "protocol"), asked.split("/"), strict=True))
    words |= dict(zip(("observed_algorithm", "observed_protocol"), ran.split("/"), strict=True))
    fields = {"time_stdev_us": 1, "samples": 5, "ranks": 16, "node_count": 2, **words, **fields}
    return [
        Measurement(collective=collective, size_bytes=size, time_us=time_us, busbw_gb_per_s=size / time_us, **fields)
        for size, time_us in zip(SIZES, times_us, strict=True)
    ]


def tree(times_us, **fields):
    return curve(times_us, "tree/default", "tree/ll", **fields)


def alternated(*curves):
    return [dataclasses.replace(m, purpose="tuning") for _ in range(5) for cells in curves for m in cells]


def record(candidates, nccl="2.27.5", settings=None, **fields):
    software = Software(nccl=nccl, settings=settings or {})
    return Record(
        run_id="r", backend="nccl", ranks=16, software=software, measurements=curve(EVEN) + candidates, **fields
    )


def advice(*arguments, **fields):
    run = record(*arguments, **fields)
    advise(run)
    return run.tuning


def rows(found):
    return [line for line in (found.tuner_table or "").splitlines() if not line.startswith("#")]


def test_a_confirmed_gain_that_costs_nothing_is_recommended():
    found = advice(tree(SMALL_GAIN), repeat_measurements=alternated(curve(EVEN), tree(SMALL_GAIN)))

    assert found.summary.startswith("Set NCCL_ALGO=allreduce:tree.")
    assert [(g.min_bytes, g.max_bytes, g.gain_percent, g.status) for g in found.gains] == [
        (1024, 4096, 42.9, "confirmed")
    ]
    assert rows(found) == ["allreduce,1024,8192,tree,ll,-1,2,16"]
    (warning,) = found.warnings
    assert warning.startswith("Tree was swept in all_reduce up to 256 KiB only.")


def test_a_gain_that_alternating_does_not_bear_out_is_dropped():
    found = advice(tree(SMALL_GAIN), repeat_measurements=alternated(curve(EVEN), tree(EVEN)))
    assert (found.variables, found.tuner_table, found.gains[0].status) == ({}, None, "refuted")


def test_advice_from_one_sweep_says_that_it_is_unconfirmed():
    assert advice(tree(SMALL_GAIN)).summary.startswith("Unconfirmed")


@pytest.mark.parametrize(
    "candidates",
    [
        tree([97, 102, 98, 99, 97]),
        tree(SMALL_GAIN, time_stdev_us=40),
        tree([100, 60, 100, 100, 100]),  # one size alone
        curve(SMALL_GAIN, "ring/default", "ring/simple"),  # what the default ran
    ],
)
def test_noise_recommends_nothing(candidates):
    found = advice(candidates)
    assert (found.variables, found.tuner_table) == ({}, None)
    assert found.summary.startswith("Keep the default")


def test_a_gain_with_a_price_goes_only_into_the_table():
    found = advice(tree(TRADE))
    assert (found.variables, len(rows(found))) == ({}, 1)
    assert "but loses 33% to 50% at 2 sizes from 64 KiB to 256 KiB" in found.summary


@pytest.mark.parametrize(
    ("nccl", "settings", "expected"),
    [
        ("2.23.4", {}, {"NCCL_ALGO": "Tree", "NCCL_PROTO": "LL"}),
        ("2.24.3", {}, {"NCCL_ALGO": "allreduce:tree", "NCCL_PROTO": "allreduce:ll"}),
        ("2.28.9", {"NCCL_ALGO": "^NVLS"}, {"NCCL_ALGO": "^NVLS;allreduce:tree", "NCCL_PROTO": "allreduce:ll"}),
    ],
)
def test_the_syntax_is_that_of_the_release(nccl, settings, expected):
    assert advice(curve(SMALL_GAIN, "tree/ll", "tree/ll"), nccl, settings).variables == expected


def test_an_old_release_gets_no_setting_that_slows_another_collective():
    gather = curve(EVEN, collective="all_gather") + curve([100, 100, 100, 200, 300], "ring/ll", "ring/ll", "all_gather")
    candidates = curve(SMALL_GAIN, "tree/ll", "tree/ll") + gather
    assert advice(candidates, "2.21.5").variables == {}
    assert advice(candidates, "2.24.3").variables["NCCL_PROTO"] == "allreduce:ll"


@pytest.mark.parametrize(
    "unsafe", [curve([50] * 5, "ring/ll128", "ring/ll128"), [*tree([50] * 5)[:4], *tree([50] * 5, wrong=3)[4:]]]
)
def test_what_may_corrupt_data_is_never_recommended(unsafe):
    found = advice(unsafe + curve(EVEN, "ring/ll", "ring/ll"))
    assert (found.variables, found.gains) == ({}, [])
    assert "is ruled out" in found.warnings[0]


def test_the_table_uses_the_plugins_words_and_a_clouds_tuner_is_warned_of():
    found = advice(curve(SMALL_GAIN, "nvlstree/default", "nvlstree/simple"), site=Site(fabric="efa"))
    assert rows(found) == ["allreduce,1024,8192,nvls_tree,simple,-1,2,16"]
    assert any("Amazon's tuner" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    ("asked", "settings", "why"),
    [("nvls/simple", {}, "would stop a job"), ("ring/ll", {"NCCL_PROTO": "Simple"}, "may have been switched off")],
)
def test_what_could_break_a_job_goes_only_into_the_table(asked, settings, why):
    found = advice(curve(SMALL_GAIN, asked, asked), settings=settings)
    assert (found.variables, len(rows(found))) == ({}, 1)
    assert why in found.summary


def test_ll128_that_nccl_chose_itself_comes_with_a_warning():
    found = advice(curve(SMALL_GAIN, "ring/ll128", "ring/ll128") + curve(EVEN, "tree/default", "tree/ll128"))
    assert found.variables["NCCL_PROTO"] == "allreduce:ll128"
    assert "skips NCCL's check" in found.warnings[-1]


def test_variants_are_held_to_the_control():
    cells = curve(EVEN) * 2 + curve(SMALL_GAIN, variant="wide") * 2 + curve(TRADE, variant="narrow")
    cells += curve(SMALL_GAIN, variant="lucky") + curve(EVEN, variant="lucky")
    cells += [Measurement(collective="all_reduce", size_bytes=8, status="timeout", reason="hung", variant="broken")]
    outcomes = {variant.name: variant.outcome for variant in advice([], variant_measurements=cells).variants}
    assert outcomes == {"wide": "better", "narrow": "mixed", "lucky": "same", "broken": "failed"}


def test_tune_writes_its_files_and_takes_back_earlier_advice(invoke, tmp_path):
    write_record(record(tree(SMALL_GAIN), settings={"NCCL_ALGO": "ring,tree"}), tmp_path / "run.json")
    done = invoke("tune", tmp_path, "--out", tmp_path, "--json")
    assert json.loads(done.stdout)["variables"] == {"NCCL_ALGO": "ring,tree;allreduce:tree"}
    assert (tmp_path / "nccl.env").read_text() == "export NCCL_ALGO='ring,tree;allreduce:tree'\n"

    write_record(record([]), tmp_path / "run.json")
    done = invoke("tune", tmp_path, "--out", tmp_path)
    assert (done.returncode, done.stdout[:20]) == (0, "Nothing to recommend")
    assert "allreduce" not in (tmp_path / "nccl.env").read_text() + (tmp_path / "nccl_tuner.conf").read_text()


def test_tune_pools_runs_of_different_settings_and_refuses_unlike_ones(invoke, tmp_path):
    runs = {
        "tree": record([], settings={"NCCL_ALGO": "Tree"}).model_copy(update={"measurements": tree(SMALL_GAIN)}),
        "default": record([]),
        "wide": record([], settings={"NCCL_MIN_NCHANNELS": "32"}).model_copy(update={"measurements": curve(TRADE)}),
        "larger": record([]).model_copy(update={"ranks": 32}),
    }
    for name, run in runs.items():
        write_record(run, tmp_path / name)
    found = json.loads(invoke("tune", *(tmp_path / name for name in ("tree", "default", "wide")), "--json").stdout)
    assert found["variables"] == {"NCCL_ALGO": "allreduce:tree"}
    assert [(v["name"], v["outcome"]) for v in found["variants"]] == [("NCCL_MIN_NCHANNELS=32", "mixed")]

    refused = invoke("tune", tmp_path / "default", tmp_path / "larger")
    assert (refused.returncode, "its rank count is 32" in refused.stderr) == (2, True)


def test_without_a_default_the_fastest_is_only_named(invoke, shared):
    done = invoke("tune", *sorted((shared / "samples/one-gpu").glob("all_reduce-4rank-*.json")))
    assert done.stdout.startswith("Nothing to recommend: NCCL's default was not measured")
    assert "Tree/LL for all_reduce of" in done.stdout


@pytest.mark.parametrize(
    "variants", [{"default": {"A": "1"}}, {"a b": {"A": "1"}}, {"a": {}}, {"a": {"NCCL_DEBUG": "WARN"}}]
)
def test_bad_variants_are_refused(variants):
    with pytest.raises(ValueError, match="variants"):
        Tuning(variants=variants)


def test_variants_run_in_fresh_ranks_and_keep_their_secrets(cli, tmp_path):
    variants = {"astray": {"GLOO_SOCKET_IFNAME": "nosuch0", "API_TOKEN": "hunter2hunter2"}}
    config = {"sweep": {"backend": "gloo", "min_bytes": "4K", "max_bytes": "4K"}, "tuning": {"variants": variants}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    done = cli("run", tmp_path / "config.yaml", "--out", tmp_path / "out")
    run = json.loads((tmp_path / "out/run.json").read_text())

    assert done.returncode == 0, done.stdout + done.stderr
    assert [(m["variant"], m["status"]) for m in run["variant_measurements"]] == [("astray", "error"), (None, "ok")]
    (variant,) = run["tuning"]["variants"]
    assert (variant["outcome"], variant["variables"]) == (
        "failed",
        {"GLOO_SOCKET_IFNAME": "nosuch0", "API_TOKEN": None},
    )
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").iterdir())


def test_the_spread_between_repeats_is_noise():
    repeats = curve([82] * 5, ran="ring/simple") + curve([813, 813, 100, 100, 100])
    assert advice(repeats + tree([54, 54, 100, 100, 100])).gains == []
    steady = curve([101] * 5) + curve([99] * 5)
    assert advice(steady + tree([54, 54, 100, 100, 100])).variables


def test_the_noisy_public_repeats_recommend_nothing(invoke, shared, tmp_path):
    for path in (shared / "samples/nccl-tests").glob("proto-*"):
        protocol = path.name.split("-")[1]
        forced = "" if protocol == "default" else f"$ export NCCL_PROTO={protocol}\n"
        (tmp_path / path.name).write_text(forced + path.read_text())
    found = json.loads(invoke("tune", *sorted(tmp_path.iterdir()), "--json").stdout)
    assert (found["variables"], found["gains"]) == ({}, [])
    assert found["summary"].startswith("Keep the default")


@pytest.mark.parametrize(
    "run",
    [
        record(tree(SMALL_GAIN)),
        record(tree(SMALL_GAIN), config={"tuning": {"min_gain_percent": 50}}),
        record(tree(SMALL_GAIN), repeat_measurements=alternated(curve(EVEN), tree(EVEN))),
        record(tree(SMALL_GAIN) + curve([65, 65, 100, 100, 100], "ring/default")),  # the default's own choice again
    ],
    ids=["clear", "least gain", "refuted", "twins"],
)
def test_the_report_and_the_advice_name_the_same_winners(run):
    advise(run)
    tables = [block for section in sweep_sections(run) for block in section.blocks if isinstance(block, Table)]
    in_report = any("Gain over the default" in table.columns for table in tables)
    assert in_report == any(gain.status != "refuted" for gain in run.tuning.gains)


def test_without_a_default_each_range_of_sizes_gets_its_fastest():
    run = record([])
    run.measurements = curve(EVEN, "ring/default") + tree([70, 70, 150, 150, 200])
    assert why_no_advice(run).endswith(
        "Tree for all_reduce of 1 KiB to 4 KiB; Ring for all_reduce of 16 KiB to 256 KiB"
    )


def test_ll_is_recommended_where_nccl_was_seen_to_choose_it():
    found = advice(
        curve(SMALL_GAIN, "tree/ll", "tree/ll") + curve(EVEN, "ring/default", "ring/ll"),
        settings={"NCCL_PROTO": "^LL128"},
    )
    assert found.variables["NCCL_PROTO"] == "^LL128;allreduce:ll"
