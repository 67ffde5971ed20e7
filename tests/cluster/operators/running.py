"""Runs a launcher's stand-ins in a thread, for one namespace."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from kubernetes.client import ApiException

from tests.cluster.operators.jobset import JobSet
from tests.cluster.operators.mpijob import MPIJob
from tests.cluster.operators.mpijob_v1alpha2 import MPIJobV1alpha2
from tests.cluster.operators.pytorchjob import PyTorchJob
from tests.cluster.operators.trainjob import TrainJob
from tests.cluster.operators.workload import Refused

STAND_INS = {
    "pytorchjob": (PyTorchJob,),
    "mpijob": (MPIJob,),
    "mpijob-v1alpha2": (MPIJobV1alpha2,),
    "jobset": (JobSet,),
    "trainjob": (TrainJob, JobSet),
}
# Forbidden, gone or already there: a controller tries again on its next pass.
RETRIED = (403, 404, 409)


def _visit(workload):
    try:
        workload.validate()
        workload.reconcile()
    except Exception as error:
        if isinstance(error, ApiException) and error.status in RETRIED:
            return
        # Failing the job as well spares the test from waiting for pods that will never come.
        workload.set_condition("Failed", "Refused" if isinstance(error, Refused) else "StandInError", str(error))
        raise
    finally:
        try:
            workload.save_status()
        except ApiException as error:
            if error.status not in RETRIED:
                raise


def _control(cluster, kinds, namespace, stop):
    while not stop.wait(0.3):
        for kind in kinds:
            for obj in cluster.api.list(kind.api_version, kind.kind, namespace):
                if "deletionTimestamp" not in obj["metadata"]:
                    _visit(kind(cluster, obj))


@contextlib.contextmanager
def stand_in(cluster, crds, launcher, namespace):
    """Act as the launcher's operator. A spec that the real one would refuse is raised at the end."""
    kinds = STAND_INS[launcher]
    for kind in kinds:
        crds.install(*kind.crds)
    for kind in kinds:
        crds.await_garbage_collector(kind.api_version, kind.kind, namespace)
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        controller = pool.submit(_control, cluster, kinds, namespace, stop)
        try:
            yield
        finally:
            stop.set()
            controller.result()
