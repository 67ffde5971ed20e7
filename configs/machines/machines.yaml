# What each kind of machine has. `pattern` matches its instance types and the product name in its firmware.
# The RDMA figures apply when the run's fabric is one of `fabrics`. Every figure has an entry in `sources`.
p4d:
  pattern: 'p4d\.24xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 4, rdma_rate_gbit_per_s: 100}
  sources: &aws
    gpus: &profiles >-
      aws-samples/awsome-distributed-training,
      4.validation_and_observability/2.gpu-cluster-healthcheck/instance-profiles.conf
    gpu_model: &mle stas00/ml-engineering, network/README.md
    nvlinks: &nvlinks aws-samples/awsome-distributed-training, 1.architectures/efa-cheatsheet.md (links by GPU model)
    rdma_ports: *profiles
    rdma_rate_gbit_per_s: *mle
p4de:
  pattern: 'p4de\.24xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 4, rdma_rate_gbit_per_s: 100}
  sources:
    <<: *aws
    rdma_rate_gbit_per_s: inferred from p4d
p5:
  pattern: 'p5\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 32, rdma_rate_gbit_per_s: 100}
  sources: *aws
p5e:
  pattern: 'p5e\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 32, rdma_rate_gbit_per_s: 100}
  sources: *aws
p5en:
  pattern: 'p5en\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 16, rdma_rate_gbit_per_s: 200}
  sources: *aws
p6-b200:
  pattern: 'p6-b200\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: B200, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  sources: *aws
a3-mega:
  pattern: 'a3-megagpu-8g'
  fabrics: [tcpxo]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18}
  sources:
    gpus: &tcpxo GoogleCloudPlatform/container-engine-accelerators, gpudirect-tcpxo/README.md
    gpu_model: *tcpxo
    nvlinks: *nvlinks
a3-ultra:
  pattern: 'a3-ultragpu-8g(-nolssd)?'
  fabrics: [roce]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  sources:
    gpus: &ultra GoogleCloudPlatform/cluster-toolkit, examples/gke-a3-ultragpu/gke-a3-ultragpu.yaml
    gpu_model: *ultra
    nvlinks: *nvlinks
    rdma_ports: *ultra
    rdma_rate_gbit_per_s: >-
      inferred from the rate for H200 nodes in leptonai/gpud,
      components/accelerator/nvidia/infiniband/threshold_default.go
nd-a100-v4:
  pattern: 'Standard_ND96(asr|amsr_A100)_v4'
  fabrics: [infiniband]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 8, rdma_rate_gbit_per_s: 200}
  sources:
    gpus: &ndv4 Azure/azurehpc-health-checks, conf/nd96asr_v4.conf and conf/nd96amsr_a100_v4.conf
    gpu_model: *ndv4
    nvlinks: *nvlinks
    rdma_ports: *ndv4
    rdma_rate_gbit_per_s: *ndv4
nd-h100-v5:
  pattern: 'Standard_ND96isr_H100_v5'
  fabrics: [infiniband]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  sources:
    gpus: &ndv5 Azure/azurehpc-health-checks, conf/nd96isr_h100_v5.conf
    gpu_model: *ndv5
    nvlinks: *nvlinks
    rdma_ports: *ndv5
    rdma_rate_gbit_per_s: *ndv5
dgx-a100:
  pattern: '(NVIDIA )?DGX[ _-]?A100\b.*'
  fabrics: [infiniband, roce]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 8, rdma_rate_gbit_per_s: 200}
  sources: &dgx
    gpus: &slide >-
      NVIDIA's GTC 2024 slide in stas00/ml-engineering,
      network/benchmarks/images/all-reduce-multi-node-bandwidth.png
    gpu_model: *slide
    nvlinks: *nvlinks
    rdma_ports: *slide
    rdma_rate_gbit_per_s: *slide
dgx-h100:
  pattern: '(NVIDIA )?DGX[ _-]?H100\b.*'
  fabrics: [infiniband, roce]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  sources: *dgx
