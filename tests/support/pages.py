"""A record's report as text."""

from nccl_sweep.components.report.pages.run import run_page
from nccl_sweep.components.report.render.html import page_html
from nccl_sweep.components.report.render.markdown import page_markdown


def report_html(record):
    return page_html(run_page(record))


def summary_markdown(record):
    return page_markdown(run_page(record))
