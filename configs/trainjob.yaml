# Kubeflow Trainer, over the pod network. Set `fabric` for a faster one.
cluster: trainer
launcher: trainjob
fabric: tcp
nodes: all
sweep:
  max_bytes: 1G  # sockets reach their plateau long before this
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
