apiVersion: v1
kind: Namespace
metadata:
  name: nccl-sweep
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nccl-sweep
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nccl-sweep-steps
  namespace: kubeflow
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
  - nccl-sweep-alerts
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - secrets
  resourceNames:
  - mlpipeline-minio-artifact
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nccl-sweep-steps
  namespace: kubeflow
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nccl-sweep-steps
subjects:
- kind: ServiceAccount
  name: nccl-sweep
  namespace: kubeflow
- kind: ServiceAccount
  name: pipeline-runner
  namespace: kubeflow
- kind: ServiceAccount
  name: default-editor
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nccl-sweep-kubeflow-workers
  namespace: nccl-sweep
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
  - ''
  resources:
  - services
  verbs:
  - create
  - delete
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
  - list
  - patch
  - watch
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nccl-sweep-kubeflow-workers
  namespace: nccl-sweep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nccl-sweep-kubeflow-workers
subjects:
- kind: ServiceAccount
  name: nccl-sweep
  namespace: kubeflow
- kind: ServiceAccount
  name: pipeline-runner
  namespace: kubeflow
- kind: ServiceAccount
  name: default-editor
  namespace: kubeflow
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nccl-sweep-kubeflow-read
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
  name: nccl-sweep-kubeflow-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nccl-sweep-kubeflow-read
subjects:
- kind: ServiceAccount
  name: nccl-sweep
  namespace: kubeflow
- kind: ServiceAccount
  name: pipeline-runner
  namespace: kubeflow
- kind: ServiceAccount
  name: default-editor
  namespace: kubeflow
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nccl-sweep-alerts
  namespace: kubeflow
# Written by `nccl-sweep compile`, which replaces or removes this file.
