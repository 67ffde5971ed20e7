{{- $config := include "config" . | fromJson }}
{{- $own := printf "nccl-sweep-%s" .Release.Name }}
{{- $workers := dig "kubernetes" "namespace" $own $config }}
{{- if and (eq $workers $own) (ne $own .Release.Namespace) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: nccl-sweep-{{ .Release.Name }}
{{- if or (ne (dig "fabric" "auto" $config) "tcp") (regexMatch `"(privileged|host_network|host_mounts)":true|"hostPath"` (toJson $config)) }}
  labels: {"pod-security.kubernetes.io/enforce": "privileged"}
{{- end }}
{{- end }}
{{- if not .Values.serviceAccount }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-steps
  namespace: {{ .Release.Namespace }}
rules:
- apiGroups:
  - argoproj.io
  resources:
  - workflowtaskresults
  verbs:
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
  - {{ .Release.Name }}-alerts
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-steps
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-steps
subjects:
- kind: ServiceAccount
  name: {{ .Values.serviceAccount | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-workers
  namespace: {{ $workers }}
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - list
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - create
  - deletecollection
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaimtemplates
  verbs:
  - create
- apiGroups:
  - resource.nvidia.com
  resources:
  - computedomains
  verbs:
  - create
{{- if eq $config.launcher "job" }}
- {"apiGroups": [""], "resources": ["services"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq $config.launcher "job" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch", "watch"]}
{{- end }}
{{- if eq $config.launcher "pods" }}
- {"apiGroups": [""], "resources": ["services"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq $config.launcher "pods" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "statefulset" }}
- {"apiGroups": [""], "resources": ["services"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq $config.launcher "statefulset" }}
- {"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq $config.launcher "statefulset" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "pytorchjob" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "pytorchjob" }}
- {"apiGroups": ["kubeflow.org"], "resources": ["pytorchjobs"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq $config.launcher "mpijob" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "mpijob" }}
- {"apiGroups": ["kubeflow.org"], "resources": ["mpijobs"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq $config.launcher "mpijob-v1alpha2" }}
- {"apiGroups": [""], "resources": ["services"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq $config.launcher "mpijob-v1alpha2" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "mpijob-v1alpha2" }}
- {"apiGroups": ["kubeflow.org"], "resources": ["mpijobs"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq $config.launcher "jobset" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "jobset" }}
- {"apiGroups": ["jobset.x-k8s.io"], "resources": ["jobsets"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq $config.launcher "trainjob" }}
- {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "delete", "list", "patch"]}
{{- end }}
{{- if eq $config.launcher "trainjob" }}
- {"apiGroups": ["trainer.kubeflow.org"], "resources": ["trainingruntimes"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq $config.launcher "trainjob" }}
- {"apiGroups": ["trainer.kubeflow.org"], "resources": ["trainjobs"], "verbs": ["create", "delete", "list", "watch"]}
{{- end }}
{{- if eq (dig "kubernetes" "gang_scheduler" "" $config) "volcano" }}
- {"apiGroups": ["scheduling.volcano.sh"], "resources": ["podgroups"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if eq (dig "kubernetes" "gang_scheduler" "" $config) "scheduler-plugins" }}
- {"apiGroups": ["scheduling.x-k8s.io"], "resources": ["podgroups"], "verbs": ["create", "delete", "list"]}
{{- end }}
{{- if dig "kubernetes" "network_policy" "" $config }}
- {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": ["create"]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-workers
  namespace: {{ $workers }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-workers
subjects:
- kind: ServiceAccount
  name: {{ .Values.serviceAccount | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-read
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - topologies
  verbs:
  - list
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  verbs:
  - list
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-read
subjects:
- kind: ServiceAccount
  name: {{ .Values.serviceAccount | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
{{- if dig "notify" "label_nodes" "" $config }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-label-nodes
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - patch
{{- end }}
{{- if dig "notify" "label_nodes" "" $config }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-label-nodes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-label-nodes
subjects:
- kind: ServiceAccount
  name: {{ .Values.serviceAccount | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
{{- end }}
{{- if .Values.qualify.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-qualify-nodes
rules:
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - nodes/status
  verbs:
  - patch
{{- end }}
{{- if .Values.qualify.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-qualify-nodes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-{{ .Release.Namespace }}-qualify-nodes
subjects:
- kind: ServiceAccount
  name: {{ .Values.serviceAccount | default .Release.Name }}
  namespace: {{ .Release.Namespace }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-alerts
  namespace: {{ .Release.Namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace }}
data:
  config.yaml: {{ toPrettyJson $config | quote }}
