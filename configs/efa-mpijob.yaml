# EFA on EKS, under the MPI operator. Devices and huge pages follow what the nodes advertise.
cluster: efa
launcher: mpijob
fabric: efa
nodes: all
kubernetes:
  image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
  node_selector:
    node.kubernetes.io/instance-type: p4de.24xlarge  # yours
