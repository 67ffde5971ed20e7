"""The `notify` section of the configuration. Addresses and credentials are never in it: they come from a Secret."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from .section import Section, Words


def _link(url: str) -> str:
    if not url.startswith(("http://", "https://")) or "{run}" not in url:
        raise ValueError("is not a link to a run; write one such as https://kubeflow.example/#/runs/details/{run}")
    return url


class Notify(Section):
    secret: Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")] = "nccl-sweep-notify"
    """The Secret that holds NCCL_SWEEP_WEBHOOK_URL or NCCL_SWEEP_PUSHGATEWAY_URL. `compile` reads this name."""
    verdicts: Annotated[list[Literal["fail", "incomplete", "warn", "pass"]], Words] = ["fail", "incomplete"]
    """The verdicts that are posted to the webhook. A run that dies without one counts as `incomplete`."""
    run_url: Annotated[str, AfterValidator(_link)] | None = None
    """The address of a run's page, with `{run}` for its id."""
    label_nodes: bool = False
    """Put the label `nccl-sweep/blamed` on the nodes at fault, and take it off when they pass again."""
    max_labelled_nodes: Annotated[int, Field(ge=1)] = 3
    """A run that blames more nodes than this labels none, since the cause is then likely to be a shared one."""
