"""The commands that the docs show are run, or parsed where they need a cluster; and their links lead somewhere."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from nccl_sweep.components.model.loading import parse_config, preset_names
from nccl_sweep.components.report.export.spreadsheet import MEASUREMENT_COLUMNS
from nccl_sweep.pipelines.cli.app import app
from tests.conftest import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "containers/README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECORDED = ROOT / "tests/data/recorded"
SHORT = ["--set", "sweep.max_bytes=64", "--set", "sweep.collectives=all_reduce", "--set", "sweep.backend=gloo"]


def shown_commands():
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for line in re.findall(r"^(?: {4}|\$ )?(nccl-sweep [a-z]+(?: .*)?)$", text, re.MULTILINE):
            words = shlex.split(line.partition(" > ")[0], comments=True)[1:]
            if words[0] in typer.main.get_command(app).commands:
                yield tuple(words)


def needs_a_server(words):
    on_a_cluster = words[0] in ("run", "plan", "preflight", "qualify", "replay") and set(words) & set(
        preset_names()
    ) - {"local"}
    live = words[0] in ("submit", "schedule", "cleanup") or (words[0] == "init" and "--from" not in words)
    return bool(on_a_cluster or live or "--job" in words or any("://" in word for word in words))


@pytest.fixture
def folder(tmp_path, monkeypatch, invoke):
    """A folder with a file for every name that the docs use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-cluster"))
    for name in ("all_reduce", "old", "old-1", "old-2", "new", "p5", "a3-mega", "default", "ring", "tree"):
        shutil.copy(RECORDED / "all_reduce-default.txt", f"{name}.log")
    shutil.copy("old.log", "job.out")
    log = "gpu-1:7:7 [0] NCCL INFO Using network IB\n"
    (tmp_path / "job.log").write_text(log)
    (tmp_path / "rank-0.log.gz").write_bytes(gzip.compress(log.encode()))
    (tmp_path / "job.yaml").write_text(invoke("render", "infiniband-pytorchjob").stdout)
    (tmp_path / "service.yaml").write_text("{apiVersion: v1, kind: Service, metadata: {name: other}}")
    (tmp_path / "CONFIG").write_text("cluster: docs")
    (tmp_path / "copy/sys").mkdir(parents=True)
    (tmp_path / "results").mkdir()
    shutil.copy(ROOT / "docs/example/run.json", "results")


@pytest.mark.parametrize("words", list(dict.fromkeys(shown_commands())), ids=" ".join)
def test_a_command_that_is_shown_works(words, invoke, request):
    if needs_a_server(words):
        with typer.main.get_command(app).commands[words[0]].make_context(words[0], list(words[1:])) as context:
            assert context.params
        return
    request.getfixturevalue("folder")
    matches = {word: sorted(map(str, Path().glob(word))) for word in words if "*" in word}
    arguments = [name for word in words for name in matches.get(word) or [word]]
    arguments = ["copy" if word == "/mnt/copy" else word for word in arguments]
    done = invoke(*arguments, *(SHORT if words[0] == "run" else []))
    # A check may well fail on the machine that runs the tests, which is no DGX.
    assert done.returncode in ((0, 1) if words[0] == "preflight" else (0,)), done.stdout + done.stderr
    assert done.stdout or done.stderr


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_every_configuration_that_is_shown_is_valid():
    configurations = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    assert len(configurations) > 5
    for text in configurations:
        parse_config(text, "the example")


@every_page
def test_files_that_are_named_exist(page):
    text = page.read_text()
    named = re.findall(r"`((?:components|pipelines|configs|tests|benchmarks)/[\w./-]*)`", text)
    named += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.([a-z_]+)", text)]
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_pages_that_the_source_names_exist():
    sources = [path for folder in ("components", "pipelines") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_csv_column_is_described():
    assert set(MEASUREMENT_COLUMNS) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/record.md").read_text()))
