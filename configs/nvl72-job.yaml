# GB200 and GB300 racks on any cloud, as an Indexed Job. The cluster needs NVIDIA's DRA driver, for ComputeDomains.
cluster: nvl72
launcher: job
nodes: all
kubernetes:
  gpus_per_node: 4
  dra: {compute_domain: true}
