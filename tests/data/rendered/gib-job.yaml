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
        networking.gke.io/default-interface: eth0
        networking.gke.io/interfaces: '[{"interfaceName": "eth0", "network": "default"}, {"interfaceName": "eth2", "network":
          "rdma-0"}, {"interfaceName": "eth3", "network": "rdma-1"}, {"interfaceName": "eth4", "network": "rdma-2"}, {"interfaceName":
          "eth5", "network": "rdma-3"}, {"interfaceName": "eth6", "network": "rdma-4"}, {"interfaceName": "eth7", "network":
          "rdma-5"}, {"interfaceName": "eth8", "network": "rdma-6"}, {"interfaceName": "eth9", "network": "rdma-7"}]'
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
        - bash
        - -c
        - export LD_LIBRARY_PATH="$NCCL_LIB_DIR:/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" && source "$NCCL_LIB_DIR/../scripts/set_nccl_env.sh"
          && exec "$@"
        - nccl-sweep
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
        - name: NCCL_SOCKET_IFNAME
          value: eth0
        - name: NCCL_LIB_DIR
          value: /usr/local/gib/lib64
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
        - name: nvidia
          mountPath: /usr/local/nvidia
        - name: gib
          mountPath: /usr/local/gib
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            nvidia.com/gpu: '8'
          limits:
            nvidia.com/gpu: '8'
        securityContext:
          capabilities:
            add:
            - IPC_LOCK
      volumes:
      - name: nccl-sweep
        configMap:
          name: nccl-sweep
      - name: shm
        emptyDir:
          medium: Memory
      - name: nvidia
        hostPath:
          path: /home/kubernetes/bin/nvidia
      - name: gib
        hostPath:
          path: /home/kubernetes/bin/gib
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                nccl-sweep/role: worker
            namespaceSelector: {}
            topologyKey: kubernetes.io/hostname
      subdomain: nccl-sweep
