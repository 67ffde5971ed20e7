"""Stand-ins for Kubeflow's and Argo's controllers: they order a compiled file's tasks and carry the artifacts."""
