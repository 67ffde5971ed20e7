"""Manifests of our own making that have no mistake, and a way to give them one."""

import copy

import yaml

TORCHRUN = "torchrun --nnodes 2 --nproc-per-node 8 --node-rank $INDEX --master-addr $MASTER_ADDR train.py"
MPIRUN = "mpirun --hostfile /etc/mpi/hostfile -np 16 -x NCCL_DEBUG=WARN /opt/t/all_reduce_perf -b 8 -e 8G -g 1 -n 100"
DAEMON = {"name": "tcpxo-daemon", "image": "r.example/tcpgpudmarxd:v1", "startupProbe": {"exec": {"command": ["true"]}}}


def env(**variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def pod(script=None, gpus=8, container=(), metadata=(), devices=(), variables=(), **spec):
    main = {
        "name": "pytorch",
        "image": "r.example/train:1.2",
        **({"command": ["bash", "-c", script]} if script else {}),
        "env": env(**dict(variables)),
        "resources": {"limits": {"nvidia.com/gpu": gpus, **dict(devices)}} if gpus else {},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        **dict(container),
    }
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    labelled = {"labels": {"app": "x"}, **dict(metadata)}
    return {"metadata": labelled, "spec": {"containers": [main], "volumes": volumes, **spec}}


def made(api_version, kind, name="x", **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def service(**spec):
    return made("v1", "Service", **{"clusterIP": "None", "selector": {"app": "x"}, **spec})


def pytorchjob(script="torchrun train.py", worker=None, spec=(), restart="Never", **pod_options):
    template = pod(script, **pod_options)
    roles = {
        "Master": {"replicas": 1, "restartPolicy": restart, "template": template},
        "Worker": {"replicas": 1, "restartPolicy": restart, "template": worker or copy.deepcopy(template)},
    }
    spec = {"runPolicy": {"activeDeadlineSeconds": 600}, "pytorchReplicaSpecs": roles, **dict(spec)}
    return [made("kubeflow.org/v1", "PyTorchJob", **spec)]


def mpijob(script=MPIRUN, launcher=(), spec=(), version="v2beta1", **worker):
    roles = {
        "Launcher": {"replicas": 1, "template": pod(script, gpus=0, **dict(launcher))},
        "Worker": {"replicas": 2, "template": pod(**worker)},
    }
    spec = {
        "slotsPerWorker": 8,
        "launcherCreationPolicy": "WaitForWorkersReady",
        "runPolicy": {"activeDeadlineSeconds": 600, "cleanPodPolicy": "Running"},
        "mpiReplicaSpecs": roles,
        **dict(spec),
    }
    return [made(f"kubeflow.org/{version}", "MPIJob", **spec)]


def job(script=TORCHRUN, spec=(), name="x", **pod_options):
    template = pod(script, **{"restartPolicy": "Never", "subdomain": "x", **pod_options})
    spec = {"parallelism": 2, "completionMode": "Indexed", "activeDeadlineSeconds": 600, **dict(spec)}
    return [made("batch/v1", "Job", name, template=template, **spec), service()]


def jobset(script=TORCHRUN, **pod_options):
    inner = job(script, **pod_options)[0]["spec"]
    return [made("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{"name": "w", "template": {"spec": inner}}])]


def statefulset(script=TORCHRUN, spec=(), **pod_options):
    spec = {"replicas": 2, "serviceName": "x", "podManagementPolicy": "Parallel", **dict(spec)}
    return [made("apps/v1", "StatefulSet", template=pod(script, **pod_options), **spec), service()]


def pods(script=TORCHRUN, **pod_options):
    template = pod(script, **{"restartPolicy": "Never", "activeDeadlineSeconds": 600, **pod_options})
    return [{"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(template), "metadata": {"name": name}} for name in "ab"]


def trainjob(script="torchrun train.py", **trainer):
    trainer = {
        "numNodes": 2,
        "image": "r.example/train:1.2",
        "command": ["bash", "-c", script],
        "resourcesPerNode": {"limits": {"nvidia.com/gpu": 8}},
        **trainer,
    }
    return [made("trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "stock"}, trainer=trainer)]


def with_script(build, name, text, script):
    """The job mounts a ConfigMap that holds `text`."""
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}, {"name": "s", "configMap": {"name": "s"}}]
    held = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": {name: text}}
    return [held, *build(script, volumes=volumes)]


def saved(objects, folder):
    path = folder / "job.yaml"
    path.write_text(objects if isinstance(objects, str) else yaml.dump_all(objects, Dumper=yaml.CSafeDumper))
    return path
