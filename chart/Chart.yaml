apiVersion: v2
name: nccl-sweep
description: Test GPU clusters with Argo Workflows.
version: 0.1.0
appVersion: 0.1.0
