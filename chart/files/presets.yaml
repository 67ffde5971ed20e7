auto-job:
  cluster: gpus
  launcher: job
  nodes: all
efa-mpijob:
  cluster: efa
  launcher: mpijob
  fabric: efa
  nodes: all
  kubernetes:
    image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
    node_selector:
      node.kubernetes.io/instance-type: p4de.24xlarge
efa-mpijob-v1alpha2:
  cluster: efa
  launcher: mpijob-v1alpha2
  fabric: efa
  nodes: all
  kubernetes:
    image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
    node_selector:
      node.kubernetes.io/instance-type: p4d.24xlarge
gib-job:
  cluster: gib
  launcher: job
  fabric: gib
  nodes: all
infiniband-pytorchjob:
  cluster: infiniband
  launcher: pytorchjob
  fabric: infiniband
  nodes: all
  env:
    NCCL_IB_HCA: mlx5
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
    rdma:
      resource: nvidia.com/hostdev
      networks:
      - hostdevice-net
infiniband-statefulset:
  cluster: infiniband
  launcher: statefulset
  fabric: infiniband
  nodes: all
  training: {}
  env:
    NCCL_IB_HCA: mlx5
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
    rdma:
      resource: nvidia.com/hostdev
      networks:
      - hostdevice-net
nvl72-job:
  cluster: nvl72
  launcher: job
  nodes: all
  kubernetes:
    gpus_per_node: 4
    dra:
      compute_domain: true
roce-jobset:
  cluster: roce
  launcher: jobset
  fabric: roce
  nodes: all
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
    rdma:
      resource: rdma/rdma_shared_device_a
      networks:
      - roce-net
tcp-job:
  cluster: tcp
  launcher: job
  fabric: tcp
  nodes: all
  sweep:
    max_bytes: 1G
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
tcpxo-pods:
  cluster: tcpxo
  launcher: pods
  fabric: tcpxo
  nodes: all
  sweep:
    algorithms:
    - default
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
    node_selector:
      cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
    tcpxo:
      daemon_image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
      networks:
      - vpc1
      - vpc2
      - vpc3
      - vpc4
      - vpc5
      - vpc6
      - vpc7
      - vpc8
trainjob:
  cluster: trainer
  launcher: trainjob
  nodes: all
  kubernetes:
    image: nvcr.io/nvidia/pytorch:25.06-py3
