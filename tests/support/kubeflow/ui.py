"""Kubeflow's pages, as a person uses them."""

import re

from playwright.sync_api import expect

_TIMEOUT_MS = 120_000
expect.set_options(timeout=_TIMEOUT_MS)


class Ui:
    def __init__(self, page, endpoint):
        self.page, self._endpoint = page, endpoint
        page.set_default_timeout(_TIMEOUT_MS)

    def upload(self, path, name):
        self.page.goto(f"{self._endpoint}/#/pipelines")
        self.page.get_by_role("button", name="Upload pipeline").click()
        self.page.get_by_label("Upload a file").check()
        self.page.locator("input[type=file]").set_input_files(path)
        self.page.locator("#newPipelineName").fill(name)
        self.page.locator("#createNewPipelineOrVersionBtn").click()

    def create_run(self):
        """From the pipeline's page, with every field left alone. Gives the run's id."""
        self.page.get_by_role("button", name="Create run").click()
        expect(self.page.locator("#config")).to_have_value(re.compile(".+"))
        self.page.locator("#startNewRunBtn").click()
        self.page.wait_for_url(re.compile("/runs/details/"))
        return re.search(r"/runs/details/([-0-9a-f]+)", self.page.url)[1]

    def open_steps(self, run):
        self.page.goto("about:blank")  # so that the page is loaded afresh
        self.page.goto(f"{self._endpoint}/#/runs/details/{run}")
        expect(self.page.get_by_test_id("execution-icon-active").first).to_be_visible()
        self.page.get_by_test_id("expand-button").click()

    def report(self):
        self._open("artifact.report.report", "Visualization")
        return self.page.frame_locator("iframe").locator("body")

    def headline(self):
        self._open("artifact.report.headline", "Visualization")
        self.page.get_by_role("combobox", name="Rows per page").click()
        self.page.get_by_role("option", name="25", exact=True).click()
        rows = self.page.get_by_role("row")
        expect(rows.filter(has_text="verdict")).to_be_visible()
        return dict(text.replace('"', "").split(None, 1) for text in rows.all_inner_texts() if text.strip())

    def log(self, step):
        self._open(f"task.{step}", "Logs")
        return self.page.get_by_test_id("logs-view-window")

    def stored(self, artifact):
        """What the artifact's link leads to."""
        self._open(f"artifact.report.{artifact}", "Artifact Info")
        link = self.page.locator("a[href*='artifacts/get']").last
        return self.page.request.get(link.evaluate("link => link.href")).text()

    def _open(self, node, tab):
        self.page.locator(f'[id="{node}"]').dispatch_event("click")  # the side panel may cover it
        self.page.get_by_role("button", name=tab, exact=True).click()
