{{- $config := include "config" . | fromJson }}
{{- $own := printf "nccl-sweep-%s" .Release.Name }}
{{- $workers := dig "kubernetes" "namespace" $own $config }}
---
apiVersion: v1
kind: List
items:
-
  apiVersion: argoproj.io/v1alpha1
  kind: WorkflowTemplate
  metadata:
    annotations:
      workflows.argoproj.io/description: Check the GPU nodes, sweep their collectives, and report whether the result is good.
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
  spec:
    activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
    arguments:
      parameters:
      - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
        name: config
        value: {{ .Release.Name }}-config
      - description: 'The cluster''s name in reports and history. Empty: as the configuration says.'
        name: cluster
        value: ''
      - description: 'Where the workers run. Empty: as the configuration says.'
        name: namespace
        value: ''
      - description: 'How many nodes: a number, all, or a range such as 4-16. Empty: as the configuration says.'
        name: nodes
        value: ''
      - description: 'Which nodes: label=value,label=value. Empty: as the configuration says.'
        name: node_selector
        value: ''
      - description: 'The image under test, with Python and PyTorch. Empty: as the configuration says.'
        name: worker_image
        value: ''
      - description: 'Such as all_reduce,all_gather,reduce_scatter,alltoall. Empty: as the configuration says.'
        name: collectives
        value: ''
      - description: 'Such as default,ring,tree,nvls. Empty: as the configuration says.'
        name: algorithms
        value: ''
      - description: 'Such as default,ll,simple. Empty: as the configuration says.'
        name: protocols
        value: ''
      - description: 'The smallest size, such as 8 or 64K. Empty: as the configuration says.'
        name: min_bytes
        value: ''
      - description: 'The largest size, such as 8G. Empty: as the configuration says.'
        name: max_bytes
        value: ''
      - description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the configuration says.'
        name: history
        value: ''
      - description: 'Which verdicts fail the run: fail (a failing or incomplete one), warn (a warning too), or never.'
        enum:
        - fail
        - warn
        - never
        name: fail_on
        value: fail
    entrypoint: main
{{- if .Values.pullSecret }}
    imagePullSecrets: [{"name": "{{ .Values.pullSecret }}"}]
{{- end }}
    onExit: cleanup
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
    synchronization:
      mutexes:
      - name: {{ .Release.Name }}
    templates:
    - dag:
        tasks:
        - name: plan
          template: plan
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
          depends: plan.Succeeded
          name: preflight
          template: preflight
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.preflight.outputs.artifacts.record}}` }}'
              name: record
          depends: preflight.Succeeded
          name: sweep
          template: sweep
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.sweep.outputs.artifacts.record}}` }}'
              name: record
          depends: sweep.Succeeded
          name: analyze
          template: analyze
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.analyze.outputs.artifacts.record}}` }}'
              name: record
          depends: analyze.Succeeded
          name: report
          template: report
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: report.Succeeded
          name: notify
          template: notify
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: notify.Succeeded
          name: gate
          template: gate
      name: main
    - activeDeadlineSeconds: 900
      container:
        args:
        - config={{ `{{workflow.parameters.config}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - nodes={{ `{{workflow.parameters.nodes}}` }}
        - node_selector={{ `{{workflow.parameters.node_selector}}` }}
        - worker_image={{ `{{workflow.parameters.worker_image}}` }}
        - collectives={{ `{{workflow.parameters.collectives}}` }}
        - algorithms={{ `{{workflow.parameters.algorithms}}` }}
        - protocols={{ `{{workflow.parameters.protocols}}` }}
        - min_bytes={{ `{{workflow.parameters.min_bytes}}` }}
        - max_bytes={{ `{{workflow.parameters.max_bytes}}` }}
        - history={{ `{{workflow.parameters.history}}` }}
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        - pipeline=sweep
        - deadline_s={{ int .Values.deadlineSeconds }}
        - installation={{ .Release.Name }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - plan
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
      name: plan
      outputs:
        artifacts:
        - archive:
            none: {}
          name: plan
          path: /task/out/plan.json
    - activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      container:
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - preflight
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
    - activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      container:
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - sweep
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
      inputs:
        artifacts:
        - mode: 420
          name: plan
          path: /task/in/plan.json
        - mode: 420
          name: record
          path: /task/in/run.json
      name: sweep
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
        - analyze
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
      inputs:
        artifacts:
        - mode: 420
          name: plan
          path: /task/in/plan.json
        - mode: 420
          name: record
          path: /task/in/run.json
      name: analyze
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
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - gate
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
        - config={{ `{{workflow.parameters.config}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - cleanup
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
        - mountPath: /etc/nccl-sweep/notify
          name: notify
      name: cleanup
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
    - name: notify
      secret:
        optional: true
        secretName: {{ dig "notify" "secret" "nccl-sweep-notify" $config }}
{{- if dig "steps" "node_selector" "" $config }}
    nodeSelector: {{ toJson $config.steps.node_selector }}
{{- end }}
{{- if dig "steps" "tolerations" "" $config }}
    tolerations: {{ toJson $config.steps.tolerations }}
{{- end }}
-
  apiVersion: argoproj.io/v1alpha1
  kind: WorkflowTemplate
  metadata:
    annotations:
      workflows.argoproj.io/description: Check the GPU nodes without taking a GPU.
    name: {{ .Release.Name }}-preflight
    namespace: {{ .Release.Namespace }}
  spec:
    activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
    arguments:
      parameters:
      - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
        name: config
        value: {{ .Release.Name }}-config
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
    entrypoint: main
{{- if .Values.pullSecret }}
    imagePullSecrets: [{"name": "{{ .Values.pullSecret }}"}]
{{- end }}
    onExit: cleanup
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
        - name: plan
          template: plan
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
          depends: plan.Succeeded
          name: preflight
          template: preflight
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.preflight.outputs.artifacts.record}}` }}'
              name: record
          depends: preflight.Succeeded
          name: report
          template: report
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: report.Succeeded
          name: notify
          template: notify
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: notify.Succeeded
          name: gate
          template: gate
      name: main
    - activeDeadlineSeconds: 900
      container:
        args:
        - config={{ `{{workflow.parameters.config}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - node_selector={{ `{{workflow.parameters.node_selector}}` }}
        - worker_image={{ `{{workflow.parameters.worker_image}}` }}
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        - pipeline=preflight
        - deadline_s={{ int .Values.deadlineSeconds }}
        - installation={{ .Release.Name }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - plan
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
      name: plan
      outputs:
        artifacts:
        - archive:
            none: {}
          name: plan
          path: /task/out/plan.json
    - activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      container:
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - preflight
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
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - gate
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
        - config={{ `{{workflow.parameters.config}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - cleanup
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
        - mountPath: /etc/nccl-sweep/notify
          name: notify
      name: cleanup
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
    - name: notify
      secret:
        optional: true
        secretName: {{ dig "notify" "secret" "nccl-sweep-notify" $config }}
{{- if dig "steps" "node_selector" "" $config }}
    nodeSelector: {{ toJson $config.steps.node_selector }}
{{- end }}
{{- if dig "steps" "tolerations" "" $config }}
    tolerations: {{ toJson $config.steps.tolerations }}
{{- end }}
{{- if .Values.qualify.enabled }}
-
  apiVersion: argoproj.io/v1alpha1
  kind: WorkflowTemplate
  metadata:
    annotations:
      workflows.argoproj.io/description: Test new and repaired nodes against idle peers, and release those that pass.
    name: {{ .Release.Name }}-qualify
    namespace: {{ .Release.Namespace }}
  spec:
    activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
    arguments:
      parameters:
      - description: A preset's name, or the name of a ConfigMap with a config.yaml in the pipeline's namespace.
        name: config
        value: {{ .Release.Name }}-config
      - description: 'The nodes to qualify, with commas between them. Empty: all that have the taint.'
        name: candidates
        value: ''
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
      - description: 'Where runs are kept, such as s3://bucket/nccl. Empty: as the configuration says.'
        name: history
        value: ''
      - description: 'Which verdicts fail the run: fail (a failing or incomplete one), warn (a warning too), or never.'
        enum:
        - fail
        - warn
        - never
        name: fail_on
        value: fail
    entrypoint: main
{{- if .Values.pullSecret }}
    imagePullSecrets: [{"name": "{{ .Values.pullSecret }}"}]
{{- end }}
    onExit: cleanup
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
    synchronization:
      mutexes:
      - name: {{ .Release.Name }}-qualify
    templates:
    - dag:
        tasks:
        - name: plan
          template: plan
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
          depends: plan.Succeeded
          name: preflight
          template: preflight
          when: '{{ `{{tasks.plan.outputs.parameters.idle}}` }} == false'
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.preflight.outputs.artifacts.record}}` }}'
              name: record
          depends: preflight.Succeeded
          name: sweep
          template: sweep
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.sweep.outputs.artifacts.record}}` }}'
              name: record
          depends: sweep.Succeeded
          name: analyze
          template: analyze
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.analyze.outputs.artifacts.record}}` }}'
              name: record
          depends: analyze.Succeeded
          name: report
          template: report
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: report.Succeeded
          name: notify
          template: notify
        - arguments:
            artifacts:
            - from: '{{ `{{tasks.plan.outputs.artifacts.plan}}` }}'
              name: plan
            - from: '{{ `{{tasks.report.outputs.artifacts.record}}` }}'
              name: record
          depends: notify.Succeeded
          name: gate
          template: gate
      name: main
    - activeDeadlineSeconds: 900
      container:
        args:
        - config={{ `{{workflow.parameters.config}}` }}
        - candidates={{ `{{workflow.parameters.candidates}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - node_selector={{ `{{workflow.parameters.node_selector}}` }}
        - worker_image={{ `{{workflow.parameters.worker_image}}` }}
        - history={{ `{{workflow.parameters.history}}` }}
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        - pipeline=qualify
        - deadline_s={{ int .Values.deadlineSeconds }}
        - installation={{ .Release.Name }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - plan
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
      name: plan
      outputs:
        artifacts:
        - archive:
            none: {}
          name: plan
          path: /task/out/plan.json
        parameters:
        - name: idle
          valueFrom:
            default: 'false'
            path: /task/out/idle
    - activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      container:
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - preflight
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
    - activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
      container:
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - sweep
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
      inputs:
        artifacts:
        - mode: 420
          name: plan
          path: /task/in/plan.json
        - mode: 420
          name: record
          path: /task/in/run.json
      name: sweep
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
        - analyze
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
      inputs:
        artifacts:
        - mode: 420
          name: plan
          path: /task/in/plan.json
        - mode: 420
          name: record
          path: /task/in/run.json
      name: analyze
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
        - fail_on={{ `{{workflow.parameters.fail_on}}` }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - gate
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
        - config={{ `{{workflow.parameters.config}}` }}
        - cluster={{ `{{workflow.parameters.cluster}}` }}
        - namespace={{ `{{workflow.parameters.namespace}}` }}
        - run_id={{ `{{workflow.name}}` }}
        - default_namespace={{ $workers }}
        command:
        - python3
        - -m
        - nccl_sweep.components.runtime.argo_task
        - cleanup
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
        - mountPath: /etc/nccl-sweep/notify
          name: notify
      name: cleanup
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
    - name: notify
      secret:
        optional: true
        secretName: {{ dig "notify" "secret" "nccl-sweep-notify" $config }}
{{- if dig "steps" "node_selector" "" $config }}
    nodeSelector: {{ toJson $config.steps.node_selector }}
{{- end }}
{{- if dig "steps" "tolerations" "" $config }}
    tolerations: {{ toJson $config.steps.tolerations }}
{{- end }}
{{- end }}
-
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
{{- if and true .Values.schedule }}
-
  apiVersion: argoproj.io/v1alpha1
  kind: CronWorkflow
  metadata:
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
  spec:
    concurrencyPolicy: Forbid
    failedJobsHistoryLimit: 14
    schedules:
    - {{ quote .Values.schedule }}
    startingDeadlineSeconds: 0
    successfulJobsHistoryLimit: 14
    timezone: {{ quote .Values.timezone }}
    workflowSpec:
      workflowTemplateRef:
        name: {{ .Release.Name }}
{{- end }}
{{- if and .Values.qualify.enabled .Values.qualify.schedule }}
-
  apiVersion: argoproj.io/v1alpha1
  kind: CronWorkflow
  metadata:
    name: {{ .Release.Name }}-qualify
    namespace: {{ .Release.Namespace }}
  spec:
    concurrencyPolicy: Forbid
    failedJobsHistoryLimit: 14
    schedules:
    - {{ quote .Values.qualify.schedule }}
    startingDeadlineSeconds: 0
    successfulJobsHistoryLimit: 14
    timezone: {{ quote .Values.timezone }}
    workflowSpec:
      workflowTemplateRef:
        name: {{ .Release.Name }}-qualify
{{- end }}
