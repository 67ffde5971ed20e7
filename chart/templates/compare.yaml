{{- $config := include "config" . | fromJson }}
{{- $named := dig "kubernetes" "namespace" "" $config }}
{{- $workers := $named | default .Release.Name }}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    workflows.argoproj.io/description: Compare the latest runs of several clusters.
  name: {{ .Release.Name }}-compare
  namespace: {{ .Release.Namespace }}
spec:
  activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
  arguments:
    parameters:
    - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
      name: config
      value: {{ .Release.Name }}-config
    - description: The clusters to compare, by their names in the history, with commas between them.
      name: clusters
      value: ''
    - description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the configuration says.'
      name: history
      value: ''
  entrypoint: main
{{- if .Values.pullSecret }}
  imagePullSecrets: [{"name": "{{ .Values.pullSecret }}"}]
{{- end }}
  podMetadata:
    annotations:
      karpenter.sh/do-not-disrupt: 'true'
      cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    labels: {{ merge (dict "sidecar.istio.io/inject" "false") (dig "steps" "labels" dict $config) | toJson }}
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
  serviceAccountName: {{ .Values.serviceAccount | default .Release.Name }}
  templates:
  - dag:
      tasks:
      - name: compare
        template: compare
    name: main
  - activeDeadlineSeconds: 900
    container:
      args:
      - config={{ `{{workflow.parameters.config}}` }}
      - clusters={{ `{{workflow.parameters.clusters}}` }}
      - history={{ `{{workflow.parameters.history}}` }}
      command:
      - python3
      - -m
      - nccl_sweep.components.runtime.argo_task
      - compare
      image: {{ required "set `image` to the image of the steps" .Values.image }}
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
{{- if dig "history" "secret" "" $config }}
      - {"mountPath": "/etc/nccl-sweep/history", "name": "history-secret"}
{{- end }}
{{- if dig "history" "volume_claim" "" $config }}
      - {"mountPath": "/history", "name": "history"}
{{- end }}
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
{{- if dig "history" "secret" "" $config }}
  - {"name": "history-secret", "secret": {"secretName": "{{ $config.history.secret }}"}}
{{- end }}
{{- if dig "history" "volume_claim" "" $config }}
  - {"name": "history", "persistentVolumeClaim": {"claimName": "{{ $config.history.volume_claim }}"}}
{{- end }}
{{- if dig "steps" "node_selector" "" $config }}
  nodeSelector: {{ toJson $config.steps.node_selector }}
{{- end }}
{{- if dig "steps" "tolerations" "" $config }}
  tolerations: {{ toJson $config.steps.tolerations }}
{{- end }}
