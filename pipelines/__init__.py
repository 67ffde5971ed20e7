"""The steps wired together: for Kubeflow, for Argo and in one process."""
