# Any cluster with GPUs: an Indexed Job, which needs no operator, over whichever fabric the nodes have.
cluster: gpus
launcher: job
nodes: all
