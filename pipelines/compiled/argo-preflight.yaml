apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Check the GPU nodes without taking a GPU.
  name: nccl-sweep-preflight
  namespace: kubeflow
spec:
  activeDeadlineSeconds: 21600
  arguments:
    parameters:
    - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
      name: config
      value: auto-job
    - description: 'The cluster''s name in reports and history. Empty: as the configuration says.'
      name: cluster
      value: ''
    - description: 'Where the workers run. Empty: as the configuration says.'
      name: namespace
      value: ''
    - description: 'Which nodes: label=value,label=value. Empty: as the configuration says.'
      name: node_selector
      value: ''
    - description: 'The image under test, with Python and PyTorch. Empty: as the configuration says.'
      name: worker_image
      value: ''
    - description: 'Which verdicts fail the run: fail (a failing or incomplete one), warn (a warning too), or never.'
      enum:
      - fail
      - warn
      - never
      name: fail_on
      value: fail
    - description: The image of the pipeline's own steps, built from containers/steps.Containerfile.
      name: steps_image
      value: localhost/nccl-sweep:0.1.0
  entrypoint: main
  onExit: cleanup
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
      - name: plan
        template: plan
      - arguments:
          artifacts:
          - from: '{{tasks.plan.outputs.artifacts.plan}}'
            name: plan
        depends: plan.Succeeded
        name: preflight
        template: preflight
      - arguments:
          artifacts:
          - from: '{{tasks.preflight.outputs.artifacts.record}}'
            name: record
        depends: preflight.Succeeded
        name: report
        template: report
      - arguments:
          artifacts:
          - from: '{{tasks.plan.outputs.artifacts.plan}}'
            name: plan
          - from: '{{tasks.report.outputs.artifacts.record}}'
            name: record
        depends: report.Succeeded
        name: notify
        template: notify
      - arguments:
          artifacts:
          - from: '{{tasks.plan.outputs.artifacts.plan}}'
            name: plan
          - from: '{{tasks.report.outputs.artifacts.record}}'
            name: record
        depends: notify.Succeeded
        name: gate
        template: gate
    name: main
  - activeDeadlineSeconds: 900
    container:
      args:
      - config={{workflow.parameters.config}}
      - cluster={{workflow.parameters.cluster}}
      - namespace={{workflow.parameters.namespace}}
      - node_selector={{workflow.parameters.node_selector}}
      - worker_image={{workflow.parameters.worker_image}}
      - fail_on={{workflow.parameters.fail_on}}
      - steps_image={{workflow.parameters.steps_image}}
      - run_id={{workflow.name}}
      - default_namespace=nccl-sweep
      - pipeline=preflight
      - deadline_s=21600
      - installation=nccl-sweep
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - plan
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
    name: plan
    outputs:
      artifacts:
      - archive:
          none: {}
        name: plan
        path: /task/out/plan.json
  - activeDeadlineSeconds: 21600
    container:
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - preflight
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
    inputs:
      artifacts:
      - mode: 420
        name: plan
        path: /task/in/plan.json
    name: preflight
    outputs:
      artifacts:
      - archive:
          none: {}
        name: record
        path: /task/out/run.json
  - activeDeadlineSeconds: 900
    container:
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - report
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
    inputs:
      artifacts:
      - mode: 420
        name: record
        path: /task/in/run.json
    name: report
    outputs:
      artifacts:
      - archive:
          none: {}
        name: report
        optional: true
        path: /task/out/report.html
      - archive:
          none: {}
        name: summary
        optional: true
        path: /task/out/summary.md
      - archive:
          none: {}
        name: headline
        optional: true
        path: /task/out/headline.json
      - archive:
          none: {}
        name: record
        path: /task/out/run.json
      - archive:
          none: {}
        name: measurements
        optional: true
        path: /task/out/measurements.csv
      - archive:
          none: {}
        name: metrics
        optional: true
        path: /task/out/metrics.prom
      - archive:
          none: {}
        name: evidence
        optional: true
        path: /task/out/evidence.txt
      - archive:
          none: {}
        name: acceptance
        optional: true
        path: /task/out/acceptance.csv
      - archive:
          none: {}
        name: tickets
        optional: true
        path: /task/out/tickets.md
      - archive:
          none: {}
        name: tickets_json
        optional: true
        path: /task/out/tickets.json
      parameters:
      - globalName: verdict
        name: verdict
        valueFrom:
          path: /task/out/verdict
  - activeDeadlineSeconds: 900
    container:
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - notify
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
      - mountPath: /etc/nccl-sweep/notify
        name: notify
    inputs:
      artifacts:
      - mode: 420
        name: plan
        path: /task/in/plan.json
      - mode: 420
        name: record
        path: /task/in/run.json
    name: notify
  - activeDeadlineSeconds: 900
    container:
      args:
      - fail_on={{workflow.parameters.fail_on}}
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - gate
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
    inputs:
      artifacts:
      - mode: 420
        name: plan
        path: /task/in/plan.json
      - mode: 420
        name: record
        path: /task/in/run.json
    name: gate
  - activeDeadlineSeconds: 900
    container:
      args:
      - config={{workflow.parameters.config}}
      - cluster={{workflow.parameters.cluster}}
      - namespace={{workflow.parameters.namespace}}
      - run_id={{workflow.name}}
      - default_namespace=nccl-sweep
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - cleanup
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
      - mountPath: /etc/nccl-sweep/notify
        name: notify
    name: cleanup
  volumes:
  - emptyDir: {}
    name: out
  - emptyDir: {}
    name: tmp
  - name: notify
    secret:
      optional: true
      secretName: nccl-sweep-notify
# Written by `nccl-sweep compile`, which replaces or removes this file.
