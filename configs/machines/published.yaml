# Bus bandwidths that others have published for the machines of machines.yaml, with one rank on each GPU.
# A row without `size` is a peak. `nodes` is a count, or [fewest, most]. `algorithms` is [default] unless given.
p4de:
  - {collective: all_reduce, nodes: 2, size: 2G, busbw_gb_per_s: 78.3, conditions: "2 nodes over EFA",
     source: &aws "aws-samples/awsome-distributed-training, micro-benchmarks/nccl-tests/README.md"}
p5:
  - {collective: all_reduce, nodes: 2, size: 2G, busbw_gb_per_s: 444, conditions: "2 nodes over EFA", source: *aws}
  - {collective: all_reduce, nodes: 2, size: 8G, busbw_gb_per_s: 479, conditions: "2 nodes over EFA", source: *aws}
  - {collective: all_reduce, nodes: 2, size: 16G, busbw_gb_per_s: 487, conditions: "2 nodes over EFA", source: *aws}
p5en:
  - {collective: all_reduce, nodes: 4, size: 4G, algorithms: [default, ring], busbw_gb_per_s: 365,
     conditions: "4 nodes over EFA, NCCL 2.27.7", source: &mle "stas00/ml-engineering, network/README.md"}
  - {collective: all_reduce, nodes: 4, size: 4G, algorithms: [nvlstree], busbw_gb_per_s: 310,
     conditions: "4 nodes over EFA, NCCL 2.27.7, NVLSTree", source: *mle}
p6-b200:
  - {collective: all_reduce, nodes: 1, size: 16G, busbw_gb_per_s: 846, conditions: "1 node", source: *mle}
  - {collective: all_reduce, nodes: 4, size: 16G, busbw_gb_per_s: 382, conditions: "4 nodes over EFA", source: *mle}
a3-mega:
  - {collective: all_gather, nodes: 2, size: 8G, busbw_gb_per_s: 189, conditions: "2 nodes over TCPXO, on GKE",
     source: "GoogleCloudPlatform/cluster-toolkit, examples/gke-a3-megagpu/README.md"}
  - {collective: all_reduce, nodes: 2, size: 8G, busbw_gb_per_s: 339, conditions: "2 nodes under Slurm, a user's log",
     source: "lessizzmore/create-a3mega-ztan-fork, ztan-NCCL-test-result"}
a3-ultra:
  - {collective: all_gather, nodes: 2, size: 8G, busbw_gb_per_s: 329, conditions: "2 nodes on GKE, out of place",
     source: "GoogleCloudPlatform/cluster-toolkit, examples/gke-consumption-options/dws-flex-start/README.md"}
dgx-a100:
  - {collective: all_reduce, nodes: 1, algorithms: [default, ring], busbw_gb_per_s: 232, conditions: "peak on 1 node",
     source: &slide "NVIDIA at GTC 2024, in stas00/ml-engineering, network/benchmarks/images/all-reduce-multi-node-bandwidth.png"}
  - {collective: all_reduce, nodes: [3, 100000], algorithms: [default, ring], busbw_gb_per_s: 192,
     conditions: "peak on many nodes, 8 x 200 Gb/s", source: *slide}
dgx-h100:
  - {collective: all_reduce, nodes: 1, algorithms: [default, ring], busbw_gb_per_s: 370,
     conditions: "peak on 1 node, without NVLink SHARP (480 with it)", source: *slide}
  - {collective: all_reduce, nodes: 1, algorithms: [nvls], busbw_gb_per_s: 480,
     conditions: "peak on 1 node, with NVLink SHARP", source: *slide}
  - {collective: all_reduce, nodes: [3, 100000], algorithms: [default, ring], busbw_gb_per_s: 380,
     conditions: "peak on many nodes, 8 x 400 Gb/s, without SHARP (480 with it)", source: *slide}
