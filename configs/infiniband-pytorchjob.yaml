# InfiniBand through NVIDIA's network operator, with each NIC moved into the pod, under Kubeflow's training operator.
cluster: infiniband
launcher: pytorchjob
fabric: infiniband
nodes: all
env:
  NCCL_IB_HCA: mlx5  # a prefix: NCCL knows no wildcard
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
  rdma:
    resource: nvidia.com/hostdev
    networks: [hostdevice-net]  # your HostDeviceNetwork; it is attached once for each NIC
