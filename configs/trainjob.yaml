# Kubeflow Trainer, over whichever fabric the nodes have.
cluster: trainer
launcher: trainjob
nodes: all
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
