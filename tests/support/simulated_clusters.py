"""Simulated clusters, searched by the product's code."""

import random

from benchmarks.locating import Cluster, names
from nccl_sweep.components.core.locate.blame import Background, blame
from nccl_sweep.components.core.locate.intermittent import SLOW_ONCE
from nccl_sweep.components.core.locate.pairing import Layout


def cluster(count, rails=2, group_size=None, thorough=False, noise=0.02):
    group_of = {name: f"rack{index // group_size}" for index, name in enumerate(names(count))} if group_size else {}
    return Cluster(
        Layout(names=names(count), rails=rails, group_of=group_of, thorough=thorough), random.Random(7), noise
    )


def findings(simulated, outcome=None, **background):
    every = blame(simulated.layout, outcome or simulated.search(), Background(**background))
    return [finding for finding in every if finding.code != SLOW_ONCE]


def found(simulated, outcome=None, **background):
    return sorted((f.code, f.status, f.node) for f in findings(simulated, outcome, **background))
