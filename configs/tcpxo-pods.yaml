# GPUDirect-TCPXO on GKE's A3 Mega nodes, as plain Pods. The nodes need Google's plugin installer.
# For the host-network form, set kubernetes.host_network and kubernetes.privileged.
cluster: tcpxo
launcher: pods
fabric: tcpxo
nodes: all
sweep:
  algorithms: [default]  # the plugin's checker holds NCCL's settings to its profile
kubernetes:
  image: nvcr.io/nvidia/pytorch:25.06-py3
  node_selector:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
  tcpxo:
    daemon_image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21  # pairs with plugin v1.0.15
    networks: [vpc1, vpc2, vpc3, vpc4, vpc5, vpc6, vpc7, vpc8]  # yours, for eth1 to eth8
