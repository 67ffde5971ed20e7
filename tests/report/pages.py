"""A record's report as text."""

from nccl_sweep.components.report.html import page_html
from nccl_sweep.components.report.markdown import page_markdown
from nccl_sweep.components.report.run import run_page


def report_html(record):
    return page_html(run_page(record))


def summary_markdown(record):
    return page_markdown(run_page(record))
