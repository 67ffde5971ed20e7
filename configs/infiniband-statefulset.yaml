# InfiniBand through NVIDIA's network operator, with each NIC moved into the pod, as a StatefulSet.
cluster: infiniband
launcher: statefulset
fabric: infiniband
nodes: all
training: {}  # a short DistributedDataParallel check after the sweep
env:
  NCCL_IB_HCA: mlx5  # a prefix: NCCL knows no wildcard
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
  rdma:
    resource: nvidia.com/hostdev
    networks: [hostdevice-net]  # your HostDeviceNetwork; it is attached once for each NIC
