"""What tuning and acceptance add to a record."""

from typing import Literal

from pydantic import BaseModel


class Gain(BaseModel):
    """Neighbouring sizes at which one choice beat NCCL's default by more than the noise, in the sweep."""

    collective: str
    min_bytes: int
    max_bytes: int
    default_ran: str | None = None  # such as Ring/LL, where NCCL's log says
    algorithm: str = "default"  # the winner, as the sweep asked for it
    protocol: str = "default"
    gain_percent: float  # in bandwidth over the default
    noise_percent: float  # what it had to exceed
    # By alternating the two in the same launch. `unconfirmed` if that was not done.
    status: Literal["confirmed", "refuted", "unconfirmed"] = "unconfirmed"
    alternated_gain_percent: float | None = None


class VariantResult(BaseModel):
    name: str
    variables: dict[str, str | None] = {}  # null for a value that may be a secret, and so was not recorded
    outcome: Literal["better", "worse", "mixed", "same", "failed"]
    summary: str


class TuningAdvice(BaseModel):
    summary: str  # what to set, or why to keep the default
    variables: dict[str, str] = {}  # the best single NCCL_ALGO and NCCL_PROTO; empty to keep the default
    tuner_table: str | None = None  # by size, as a file for NCCL's example tuner plugin
    gains: list[Gain] = []
    variants: list[VariantResult] = []
    warnings: list[str] = []


class NodeAcceptance(BaseModel):
    node: str
    result: Literal["pass", "fail", "untested"] = "untested"
    reasons: list[str] = []  # the codes of the findings that it failed on, or what was not tested
    warnings: list[str] = []  # the codes of its warnings
    node_busbw_gb_per_s: float | None = None  # all-reduce on it alone
    rail_busbw_gb_per_s: float | None = None  # its slowest rail, with that rail's best partner
    gpu_serials: list[str] = []
    nic_guids: list[str] = []
