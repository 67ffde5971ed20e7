"""These tests need a Kubeflow Pipelines installation; docs/kubeflow.md says how to name it."""

import os
import shutil

import pytest

from tests.support.kubeflow.installation import Installation

_NEEDED = ("NCCL_SWEEP_TEST_KUBEFLOW", "NCCL_SWEEP_TEST_KUBECONFIG", "NCCL_SWEEP_TEST_IMAGE")


@pytest.fixture
def kubeflow(invoke, tmp_path):
    if missing := [name for name in _NEEDED if not os.environ.get(name)]:
        pytest.skip(f"needs a Kubeflow Pipelines installation; set {', '.join(missing)}")
    installation = Installation(*(os.environ[name] for name in _NEEDED), invoke, tmp_path)
    yield installation
    installation.remove_schedules()


@pytest.fixture
def ui(kubeflow, tmp_path):
    from playwright.sync_api import sync_playwright

    from tests.support.kubeflow.ui import Ui

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        yield Ui(page, kubeflow.endpoint)
        page.screenshot(path=tmp_path / "last-page.png")
