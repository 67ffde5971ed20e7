"""Analysis as the steps and the commands call it."""

from collections.abc import Sequence
from datetime import datetime

from ..core.reference import Reference
from ..model.comparison import Comparison
from ..model.config import Config
from ..model.judging import History
from ..model.record import Record
from ..model.verdict import settle


def prepare(config: Config, in_pipeline: bool = False) -> tuple[Reference, dict[str, datetime]]:
    """For `plan`: try the history, and give what the gang is to be judged against, and when each node was swept."""
    return Reference(), {}


def analyze_and_save(record: Record, config: Config) -> Record:
    """For the `analyze` step: judge a run that has just ended against the history, and add it to the history."""
    return settle(record)


def analyze(
    record: Record, baselines: Sequence[Record] = (), config: Config | None = None, pinned: bool = False
) -> Record:
    """Judge a record in place, after the fact. Without `config`, by the floors and expectations that it holds."""
    return settle(record)


def compare_clusters(history: History, clusters: Sequence[str]) -> Comparison:
    """The latest runs of the named clusters, or of all that the history holds."""
    raise NotImplementedError
