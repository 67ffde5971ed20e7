import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_sweep.components.core.types.formatting import format_size, parse_size
from nccl_sweep.components.model.errors import InputError
from nccl_sweep.components.model.loading import load_config, parse_config, preset_names
from tests.support.reference import config_keys

CLEAN = "cluster: zürich\nnodes: {min: 2, max: 4}\nsweep:\n  algorithms: [ring]\n  max_bytes: 2G\n"
BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{last}'] * 9)}]\n" for last, name in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_loads(name):
    assert (load_config(name).launcher == "local") == (name == "local")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("crlf.yaml", CLEAN.replace("\n", "\r\n").encode()),
        ("bom.yaml", CLEAN.encode("utf-8-sig")),
        ("utf16.yaml", CLEAN.encode("utf-16")),
        ("packed.yaml.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("marked.yaml", f"---\n{CLEAN}---\n".encode()),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    config = load_config(str(tmp_path / name))
    assert config == parse_config(CLEAN, "clean")
    assert (config.cluster, config.sweep.max_bytes, config.nodes.max) == ("zürich", 2 << 30, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "sweep:\n  algorithms: [ring, rign]",
            'f:2: sweep.algorithms: "rign" is not allowed; choose from default, ring,',
        ),
        ("cluster: a\nsweep:\n  max_byte: 1G", "f:3: sweep.max_byte: unknown key; did you mean max_bytes?"),
        ("sweep: {min_bytes: 1X}", 'sweep.min_bytes: "1X" is not a size; write bytes'),
        ("sweep: {min_bytes: 2G, max_bytes: 1G}", "is above max_bytes"),
        ("sweep: {collectives: [broadcast], algorithms: [tree]}", "NCCL has no broadcast as tree/default"),
        ("sweep: {collectives: [all_gather], max_bytes: 8}", "rounds down to nothing"),
        ("sweep: {combinations: [ring-ll]}", '"ring-ll" is not ALGORITHM/PROTOCOL'),
        ("sweep: {step_factor: 1}", "sweep.step_factor: 1 is not allowed; it should be greater than or equal to 2"),
        ("sweep: quick", '"quick" is not a section'),
        ("nodes: 0", "nodes: 0 is not a node count"),
        ("nodes: {min: 4, max: 2}", "min (4) is above max (2)"),
        ("env: {NCCL_IB_DISABLE: yes}", "put it in quotes"),
        ("env: {NCCL_DEBUG_FILE: /x}", "remove it"),
        ("cluster: a\ncluster: b", 'f:2: "cluster" is given twice'),
        ("sweep:\n\tdepth: quick", "f:2: is not valid YAML"),
        ("cluster: 2026-13-45", "put the value in quotes"),
        ("cluster: zürich".encode("latin-1"), "save it as UTF-8"),
        ("- a", "is not a configuration"),
        ("apiVersion: v1\nkind: Pod", "init --from"),
        (BOMB, "beyond the limits"),
        ("a: &a [*a]", "beyond the limits"),
        ("[" * 100 + "]" * 100, "beyond the limits"),
        ("[" * 100_000, "f:1: "),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_place_value_and_remedy(text, message):
    with pytest.raises(InputError) as refusal:
        parse_config(text, "f")
    assert message in str(refusal.value)


def test_digits_stay_as_they_were_written():
    text = "cluster: 2024.10\nenv: {A: 007, B: 1:30, C: 5}\nsweep: {min_bytes: 010, cell_timeout_s: 1.50}\n"
    volume = "kubernetes: {volumes: [{name: a, secret: {secretName: a, defaultMode: 0440}}]}"
    config = parse_config(text + volume, "f", ["env.D=535.10"])
    assert (config.cluster, config.env) == ("2024.10", {"A": "007", "B": "1:30", "C": "5", "D": "535.10"})
    assert (config.sweep.min_bytes, config.sweep.cell_timeout_s) == (10, 1.5)
    assert config.kubernetes.volumes[0]["secret"]["defaultMode"] == 0o440


def test_an_empty_file_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "f.yaml").write_text("\n")
    with pytest.raises(InputError, match="is empty"):
        load_config(str(tmp_path / "f.yaml"))


def test_overrides_are_yaml_and_touch_one_key():
    overrides = [
        "sweep.algorithms=[tree]",
        "sweep.protocols=LL, simple",
        "nodes=all",
        r"kubernetes.annotations.a\.b/c=d=e",
    ]
    config = parse_config(CLEAN, "f", overrides)
    assert (config.sweep.algorithms, config.sweep.protocols) == (["tree"], ["ll", "simple"])
    assert (config.sweep.max_bytes, config.nodes.max, config.kubernetes.annotations) == (
        2 << 30,
        None,
        {"a.b/c": "d=e"},
    )


@pytest.mark.parametrize(("override", "words"), [("nodes", "write KEY=VALUE"), ("fabric=myrinet", "--set: fabric:")])
def test_a_bad_override_is_blamed_rather_than_the_file(override, words):
    with pytest.raises(InputError, match=words):
        parse_config(CLEAN, "f", [override])


def test_a_name_that_is_neither_file_nor_preset_lists_the_presets(invoke):
    done = invoke("run", "no-such")
    assert done.returncode == 2 and "tcp-job" in done.stderr


@pytest.mark.parametrize(
    ("text", "size"), [("8", 8), ("64k", 65536), ("1.5G", 3 << 29), ("2 MiB", 2 << 20), ("4Gi", 4 << 30)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@settings(derandomize=True)
@given(st.integers(1, 1023), st.integers(0, 4))
def test_a_size_survives_being_shown(number, power):
    assert parse_size(format_size(number << 10 * power)) == number << 10 * power


@settings(derandomize=True)
@given(st.text("0123456789.KMGiB -e٣", max_size=8))
def test_any_text_is_a_whole_size_or_a_clear_error(text):
    try:
        assert parse_size(text) >= 0
    except ValueError as error:
        assert "such as 8, 64K or 2G" in str(error)


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from([key for key, _, _ in config_keys() if "[]" not in key]), _VALUES)
def test_any_value_of_any_key_loads_or_is_refused_in_words(key, value):
    try:
        assert parse_config("", "f", [f"{key}={json.dumps(value)}"]).cluster
    except InputError as error:
        assert str(error).startswith(("--set", "f"))
