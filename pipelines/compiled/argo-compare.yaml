apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Compare the latest runs of several clusters.
  name: nccl-sweep-compare
  namespace: kubeflow
spec:
  activeDeadlineSeconds: 21600
  arguments:
    parameters:
    - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
      name: config
      value: auto-job
    - description: The clusters to compare, by their names in the history, with commas between them.
      name: clusters
      value: ''
    - description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the configuration says.'
      name: history
      value: ''
    - description: The image of the pipeline's own steps, built from containers/steps.Containerfile.
      name: steps_image
      value: localhost/nccl-sweep:0.1.0
  entrypoint: main
  podMetadata:
    annotations:
      karpenter.sh/do-not-disrupt: 'true'
      cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    labels:
      sidecar.istio.io/inject: 'false'
  podSpecPatch: '{"initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "capabilities":
    {"drop": ["ALL"]}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "capabilities":
    {"drop": ["ALL"]}}}]}'
  securityContext:
    fsGroup: 65532
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: nccl-sweep
  templates:
  - dag:
      tasks:
      - name: compare
        template: compare
    name: main
  - activeDeadlineSeconds: 900
    container:
      args:
      - config={{workflow.parameters.config}}
      - clusters={{workflow.parameters.clusters}}
      - history={{workflow.parameters.history}}
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - compare
      image: '{{workflow.parameters.steps_image}}'
      resources:
        limits:
          memory: 4Gi
        requests:
          cpu: 250m
          memory: 512Mi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /task/out
        name: out
      - mountPath: /tmp
        name: tmp
    name: compare
    outputs:
      artifacts:
      - archive:
          none: {}
        name: report
        path: /task/out/comparison.html
      - archive:
          none: {}
        name: summary
        path: /task/out/comparison.md
      - archive:
          none: {}
        name: comparison
        path: /task/out/comparison.json
  volumes:
  - emptyDir: {}
    name: out
  - emptyDir: {}
    name: tmp
# Written by `nccl-sweep compile`, which replaces or removes this file.
