# RoCE through the shared RDMA device plugin, as a JobSet.
cluster: roce
launcher: jobset
fabric: roce
nodes: all
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
  rdma:
    resource: rdma/rdma_shared_device_a
    networks: [roce-net]  # your macvlan attachments, one for each NIC: RoCE needs an address on each
