apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nccl-sweep
  namespace: kubeflow
spec:
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 14
  schedules:
  - 0 2 * * *
  startingDeadlineSeconds: 0
  successfulJobsHistoryLimit: 14
  timezone: UTC
  workflowSpec:
    workflowTemplateRef:
      name: nccl-sweep
# Written by `nccl-sweep compile`, which replaces or removes this file.
