"""What the plan tells the gang about floors and earlier runs."""

from ...core.sweep.series import Series
from ...core.thresholds.reference import Baseline, Reference
from ...model.config import Config
from ..rating.standards import to_limits
from .baselines import Precedent

# The reference travels in a ConfigMap, at about 105 bytes for each normal. A shape that is left out is still judged
# afterwards, but cannot be measured again, and so only warns.
_MOST_SWEEP_NORMALS = 3000
_MOST_NODE_NORMALS = 3000


def make_reference(config: Config, precedent: Precedent) -> Reference:
    """Which nodes the run will get is not known yet, so it holds each shape that was seen, the latest first."""
    seen = dict.fromkeys((run.setting, series) for run in precedent.runs for series in run.curves)
    shapes = [(setting, series) for setting, series in seen if _may_run(series, config)]
    baselines: list[Baseline] = []
    room = _MOST_SWEEP_NORMALS
    for setting, series in shapes:
        if room > 0 and (baseline := precedent.within(setting).baseline(series, setting)):
            baselines.append(baseline)
            room -= len(baseline.by_size)
    node_baselines = []
    room = _MOST_NODE_NORMALS
    for setting in dict.fromkeys(run.setting.anywhere() for run in precedent.runs if run.shapes):
        for by_node in precedent.node_baselines(setting):
            if room > 0:
                node_baselines.append(by_node)
                room -= len(by_node.by_node)
    return Reference(
        floors=to_limits(config.floors),
        baselines=baselines,
        node_baselines=node_baselines,
        min_loss=config.history.min_loss_percent / 100,
    )


def _may_run(series: Series, config: Config) -> bool:
    sweep = config.sweep
    chosen = (series.algorithm, series.protocol) in [("default", "default"), *sweep.grid().choices()]
    return chosen and series.engine == sweep.engine and series.collective in sweep.collectives
