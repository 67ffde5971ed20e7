apiVersion: v1
kind: ConfigMap
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
immutable: true
binaryData:
  node.zip: ''
  job-spec: ''
---
apiVersion: v1
kind: Secret
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
immutable: false
stringData:
  NCCL_SWEEP_SECRET: ''
---
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
spec:
  numNodes: 0
  channel:
    resourceClaimTemplate:
      name: nccl-sweep-imex
---
apiVersion: v1
kind: Service
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    nccl-sweep/launch: nccl-sweep
    nccl-sweep/role: worker
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
spec:
  ttlSecondsAfterFinished: 300
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 8780
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: 'false'
        istio.io/dataplane-mode: none
        app.kubernetes.io/managed-by: nccl-sweep
        nccl-sweep/run: nccl-sweep
        nccl-sweep/launch: nccl-sweep
        nccl-sweep/role: worker
      annotations:
        sidecar.istio.io/inject: 'false'
        linkerd.io/inject: disabled
        karpenter.sh/do-not-disrupt: 'true'
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 10
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      containers:
      - name: sweep
        image: nvcr.io/nvidia/pytorch:25.06-py3
        command:
        - python3
        - /opt/nccl-sweep/node.zip
        - agent
        - --job-spec
        - /opt/nccl-sweep/job-spec
        - --nnodes
        - '2'
        - --master-addr
        - nccl-sweep-0.nccl-sweep
        - --master-port
        - '29500'
        - --node-rank-from
        - JOB_COMPLETION_INDEX
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: NCCL_SWEEP_SECRET
          valueFrom:
            secretKeyRef:
              name: nccl-sweep
              key: NCCL_SWEEP_SECRET
        volumeMounts:
        - name: nccl-sweep
          mountPath: /opt/nccl-sweep
          readOnly: true
        - name: shm
          mountPath: /dev/shm
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            nvidia.com/gpu: '4'
          limits:
            nvidia.com/gpu: '4'
          claims:
          - name: imex
      volumes:
      - name: nccl-sweep
        configMap:
          name: nccl-sweep
      - name: shm
        emptyDir:
          medium: Memory
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                nccl-sweep/role: worker
            namespaceSelector: {}
            topologyKey: kubernetes.io/hostname
      resourceClaims:
      - name: imex
        resourceClaimTemplateName: nccl-sweep-imex
      subdomain: nccl-sweep
