# The machine table. `pattern` matches a machine's instance types and the product name in its firmware.
# `expected` is what one node has; its RDMA figures apply when the run's fabric is one of `fabrics`.
# Its figures come from `source`, except those that `sources` names.
# `published` has bus bandwidths that others measured, with one rank on each GPU. An entry without `size` is a peak.
# `nodes` is a count, or [fewest, most]. `algorithms` is [default] unless given.
# With `gpu`, an entry holds for any machine whose GPUs' name matches. A figure from a log keeps the digits that it has
# there, so that the log is recognised and not judged against itself.
p4d:
  pattern: 'p4d\.24xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 4, rdma_rate_gbit_per_s: 100}
  source: &profiles aws-samples/awsome-distributed-training, 4.validation_and_observability/2.gpu-cluster-healthcheck/instance-profiles.conf
  sources: &aws
    gpu_model: &mle stas00/ml-engineering, network/README.md
    nvlinks: &nvlinks aws-samples/awsome-distributed-training, 1.architectures/efa-cheatsheet.md (links by GPU model)
    rdma_rate_gbit_per_s: *mle
p4de:
  pattern: 'p4de\.24xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 4, rdma_rate_gbit_per_s: 100}
  source: *profiles
  sources: {<<: *aws, rdma_rate_gbit_per_s: inferred from p4d}
  published:
    - {collective: all_reduce, nodes: 2, size: 2G, busbw_gb_per_s: 78.3, conditions: "2 nodes over EFA",
       source: &aws_tests "aws-samples/awsome-distributed-training, micro-benchmarks/nccl-tests/README.md"}
p5:
  pattern: 'p5\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 32, rdma_rate_gbit_per_s: 100}
  source: *profiles
  sources: *aws
  published:
    - {collective: all_reduce, nodes: 2, size: 2G, busbw_gb_per_s: 443.72, conditions: "2 nodes over EFA", source: *aws_tests}
    - {collective: all_reduce, nodes: 2, size: 8G, busbw_gb_per_s: 479.28, conditions: "2 nodes over EFA", source: *aws_tests}
    - {collective: all_reduce, nodes: 2, size: 16G, busbw_gb_per_s: 487.09, conditions: "2 nodes over EFA", source: *aws_tests}
p5e:
  pattern: 'p5e\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 32, rdma_rate_gbit_per_s: 100}
  source: *profiles
  sources: *aws
p5en:
  pattern: 'p5en\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 16, rdma_rate_gbit_per_s: 200}
  source: *profiles
  sources: *aws
  published:
    - {collective: all_reduce, nodes: 4, size: 4G, algorithms: [default, ring], busbw_gb_per_s: 365,
       conditions: "4 nodes over EFA, NCCL 2.27.7", source: *mle}
    - {collective: all_reduce, nodes: 4, size: 4G, algorithms: [nvlstree], busbw_gb_per_s: 310,
       conditions: "4 nodes over EFA, NCCL 2.27.7, NVLSTree", source: *mle}
p6-b200:
  pattern: 'p6-b200\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, gpu_model: B200, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  source: *profiles
  sources: *aws
  published:
    - {collective: all_reduce, nodes: 1, size: 16G, busbw_gb_per_s: 846, conditions: "1 node", source: *mle,
       gpu: '\bB200$'}
    - {collective: all_reduce, nodes: 4, size: 16G, busbw_gb_per_s: 382, conditions: "4 nodes over EFA", source: *mle}
p6-b300:
  pattern: 'p6-b300\.48xlarge'
  fabrics: [efa]
  expected: {gpus: 8, rdma_ports: 16, rdma_rate_gbit_per_s: 400}
  source: *mle
a3-mega:
  pattern: 'a3-megagpu-8g'
  fabrics: [tcpxo]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18}
  source: GoogleCloudPlatform/container-engine-accelerators, gpudirect-tcpxo/README.md
  sources: {nvlinks: *nvlinks}
  published:
    - {collective: all_gather, nodes: 2, size: 8G, busbw_gb_per_s: 188.73, conditions: "2 nodes over TCPXO, on GKE",
       source: "GoogleCloudPlatform/cluster-toolkit, examples/gke-a3-megagpu/README.md"}
    - {collective: all_reduce, nodes: 2, size: 8G, busbw_gb_per_s: 338.82, conditions: "2 nodes under Slurm, a user's log",
       source: "lessizzmore/create-a3mega-ztan-fork, ztan-NCCL-test-result"}
a3-ultra:
  pattern: 'a3-ultragpu-8g(-nolssd)?'
  fabrics: [gib, roce]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  source: GoogleCloudPlatform/cluster-toolkit, examples/gke-a3-ultragpu/gke-a3-ultragpu.yaml
  sources:
    nvlinks: *nvlinks
    rdma_rate_gbit_per_s: inferred from H200 nodes in leptonai/gpud, components/accelerator/nvidia/infiniband/threshold_default.go
  published:
    - {collective: all_gather, nodes: 2, size: 8G, busbw_gb_per_s: 329, conditions: "2 nodes on GKE, out of place",
       source: "GoogleCloudPlatform/cluster-toolkit, examples/gke-consumption-options/dws-flex-start/README.md"}
nd-a100-v4:
  pattern: 'Standard_ND96(asr|amsr_A100)_v4'
  fabrics: [infiniband]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 8, rdma_rate_gbit_per_s: 200}
  source: Azure/azurehpc-health-checks, conf/nd96asr_v4.conf and conf/nd96amsr_a100_v4.conf
  sources: {nvlinks: *nvlinks}
nd-h100-v5:
  pattern: 'Standard_ND96isr_H100_v5'
  fabrics: [infiniband]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  source: Azure/azurehpc-health-checks, conf/nd96isr_h100_v5.conf
  sources: {nvlinks: *nvlinks}
dgx-a100:
  pattern: '(NVIDIA )?DGX[ _-]?A100\b.*'
  fabrics: [infiniband, roce]
  expected: {gpus: 8, gpu_model: A100, nvlinks: 12, rdma_ports: 8, rdma_rate_gbit_per_s: 200}
  source: &slide NVIDIA at GTC 2024, in stas00/ml-engineering, network/benchmarks/images/all-reduce-multi-node-bandwidth.png
  sources: {nvlinks: *nvlinks}
  published:
    - {collective: all_reduce, nodes: 1, algorithms: [default, ring], busbw_gb_per_s: 232, conditions: "peak on 1 node",
       source: *slide, gpu: A100-SXM}
    - {collective: all_reduce, nodes: [3, 100000], algorithms: [default, ring], busbw_gb_per_s: 192,
       conditions: "peak on many nodes, 8 x 200 Gb/s", source: *slide}
dgx-h100:
  pattern: '(NVIDIA )?DGX[ _-]?H100\b.*'
  fabrics: [infiniband, roce]
  expected: {gpus: 8, gpu_model: H100, nvlinks: 18, rdma_ports: 8, rdma_rate_gbit_per_s: 400}
  source: *slide
  sources: {nvlinks: *nvlinks}
  published:
    - {collective: all_reduce, nodes: 1, algorithms: [default, ring], busbw_gb_per_s: 370,
       conditions: "peak on 1 node, without NVLink SHARP (480 with it)", source: *slide, gpu: &hopper 'H100 80GB HBM3|\bH200$'}
    - {collective: all_reduce, nodes: 1, algorithms: [nvls], busbw_gb_per_s: 480,
       conditions: "peak on 1 node, with NVLink SHARP", source: *slide, gpu: *hopper}
    - {collective: all_reduce, nodes: [3, 100000], algorithms: [default, ring], busbw_gb_per_s: 380,
       conditions: "peak on many nodes, 8 x 400 Gb/s, without SHARP (480 with it)", source: *slide}
nd-h200-v5:
  pattern: 'Standard_ND96isr_H200_v5'
  fabrics: [infiniband]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18}
  source: inferred from nd-h100-v5
oci-h200:
  pattern: 'BM\.GPU\.H200\.8'
  fabrics: [roce]
  expected: {gpus: 8, gpu_model: H200, nvlinks: 18}
  source: &oke oracle-quickstart/oci-hpc-oke, manifests/nccl-tests
  sources: {nvlinks: *nvlinks}
oci-b200:
  pattern: 'BM\.GPU\.B200\.8'
  fabrics: [roce]
  expected: {gpus: 8, gpu_model: B200, nvlinks: 18}
  source: *oke
  sources: {nvlinks: *nvlinks}
a4:
  pattern: 'a4-highgpu-8g(-\w+)?'
  fabrics: [gib, roce]
  expected: {gpus: 8, gpu_model: B200, nvlinks: 18, rdma_ports: 8}
  source: &gke GoogleCloudPlatform/container-engine-accelerators, gpudirect-rdma
  sources: {nvlinks: *nvlinks}
a4x:
  pattern: 'a4x-highgpu-4g(-\w+)?'
  fabrics: [gib, roce]
  expected: {gpus: 4, gpu_model: GB200, rdma_ports: 4}
  source: *gke
p6e-gb200:
  pattern: 'p6e-gb200\.36xlarge'
  fabrics: [efa]
  expected: {gpus: 4, gpu_model: GB200}
  source: Amazon EKS user guide, ml-eks-nvidia-ultraserver
oci-gb200:
  pattern: 'BM\.GPU\.GB200(-v\d)?\.4'
  fabrics: [roce, infiniband]
  expected: {gpus: 4, gpu_model: GB200}
  source: *oke
oci-gb300:
  pattern: 'BM\.GPU\.GB300\.4'
  fabrics: [roce, infiniband]
  expected: {gpus: 4, gpu_model: GB300}
  source: *oke
nd-gb300-v6:
  pattern: 'Standard_ND128isr_GB300_v6'
  fabrics: [infiniband]
  expected: {gpus: 4, gpu_model: GB300, rdma_ports: 4, rdma_rate_gbit_per_s: 400}
  source: &azure Azure/ai-infrastructure-on-azure, skills/slurm/sku_performance_baseline
gb200:
  pattern: '(NVIDIA )?GB200 NVL.*|gb200-4x'
  fabrics: [infiniband, roce]
  expected: {gpus: 4, gpu_model: GB200}
  source: &coreweave coreweave/nccl-tests, README.md
  published:
    - {collective: all_reduce, nodes: [8, 18], size: 8G, busbw_gb_per_s: 897, gpu: 'GB[23]00', over_nvlink: true,
       conditions: "16 nodes of one GB200 rack",
       source: "kubernetes-sigs/dranet, examples/oci_oke_examples/BM.GPU.GB200-v3.4/README.md"}
    - {collective: all_reduce, nodes: [2, 18], size: 2G, busbw_gb_per_s: 757.78, gpu: 'GB[23]00', over_nvlink: true,
       conditions: "18 nodes of one GB200 rack", source: *coreweave}
    - {collective: all_reduce, nodes: [2, 18], size: 8G, busbw_gb_per_s: 834.59, gpu: 'GB[23]00', over_nvlink: true,
       conditions: "18 nodes of one GB200 rack", source: *coreweave}
gb300:
  pattern: '(NVIDIA )?GB300 NVL.*'
  fabrics: [infiniband, roce]
  expected: {gpus: 4, gpu_model: GB300}
  source: *azure
  published:
    - {collective: all_reduce, nodes: [8, 18], size: 16G, busbw_gb_per_s: 937, gpu: GB300, over_nvlink: true,
       conditions: "18 nodes of one GB300 rack", source: *azure}
