# Any cluster with GPUs: an Indexed Job over the pod network. It needs no operator, and passes Pod Security `baseline`.
cluster: tcp
launcher: job
fabric: tcp
nodes: all
sweep:
  max_bytes: 1G  # sockets reach their plateau long before this
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
