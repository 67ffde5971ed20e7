"""The launchers. Each wraps the worker's pod template in a workload that tells every agent its place."""

from . import job, jobset, mpijob, pods, pytorchjob, statefulset, trainjob
from .base import Launcher

LAUNCHERS: dict[str, Launcher] = {
    "job": job.LAUNCHER,
    "pods": pods.LAUNCHER,
    "statefulset": statefulset.LAUNCHER,
    "pytorchjob": pytorchjob.LAUNCHER,
    "mpijob": mpijob.V2BETA1,
    "mpijob-v1alpha2": mpijob.V1ALPHA2,
    "jobset": jobset.LAUNCHER,
    "trainjob": trainjob.LAUNCHER,
}
