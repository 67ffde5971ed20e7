# GPUDirect RDMA on GKE's A3 Ultra, A4 and A4X nodes, as an Indexed Job. The nodes need Google's gIB installer.
cluster: gib
launcher: job
fabric: gib
nodes: all
