# EFA on EKS, under an MPI operator from before 0.4, which reaches its workers through `kubectl exec`.
cluster: efa
launcher: mpijob-v1alpha2
fabric: efa
nodes: all
kubernetes:
  image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
  node_selector:
    node.kubernetes.io/instance-type: p4d.24xlarge  # yours
