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
apiVersion: v1
kind: Pod
metadata:
  name: nccl-sweep-0
  labels:
    sidecar.istio.io/inject: 'false'
    istio.io/dataplane-mode: none
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
    nccl-sweep/node-rank: '0'
    nccl-sweep/role: worker
  annotations:
    sidecar.istio.io/inject: 'false'
    linkerd.io/inject: disabled
    karpenter.sh/do-not-disrupt: 'true'
    cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    devices.gke.io/container.tcpxo-daemon: |
      - path: /dev/nvidia0
      - path: /dev/nvidia1
      - path: /dev/nvidia2
      - path: /dev/nvidia3
      - path: /dev/nvidia4
      - path: /dev/nvidia5
      - path: /dev/nvidia6
      - path: /dev/nvidia7
      - path: /dev/nvidiactl
      - path: /dev/nvidia-uvm
      - path: /dev/dmabuf_import_helper
    networking.gke.io/default-interface: eth0
    networking.gke.io/interfaces: '[{"interfaceName": "eth0", "network": "default"}, {"interfaceName": "eth1", "network":
      "vpc1"}, {"interfaceName": "eth2", "network": "vpc2"}, {"interfaceName": "eth3", "network": "vpc3"}, {"interfaceName":
      "eth4", "network": "vpc4"}, {"interfaceName": "eth5", "network": "vpc5"}, {"interfaceName": "eth6", "network": "vpc6"},
      {"interfaceName": "eth7", "network": "vpc7"}, {"interfaceName": "eth8", "network": "vpc8"}]'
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
    - export LD_LIBRARY_PATH="$NCCL_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" && source "$NCCL_LIB_DIR/nccl-env-profile.sh"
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
    - --node-rank
    - '0'
    env:
    - name: NODE_NAME
      valueFrom:
        fieldRef:
          fieldPath: spec.nodeName
    - name: NCCL_LIB_DIR
      value: /usr/local/nvidia/lib64
    - name: NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY
      value: /dev/aperture_devices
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
      mountPath: /usr/local/nvidia/lib64
    - name: aperture-devices
      mountPath: /dev/aperture_devices
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      requests:
        nvidia.com/gpu: '8'
      limits:
        nvidia.com/gpu: '8'
  volumes:
  - name: nccl-sweep
    configMap:
      name: nccl-sweep
  - name: shm
    emptyDir:
      medium: Memory
  - name: nvidia
    hostPath:
      path: /home/kubernetes/bin/nvidia/lib64
  - name: sys
    hostPath:
      path: /sys
  - name: proc-sys
    hostPath:
      path: /proc/sys
  - name: aperture-devices
    hostPath:
      path: /dev/aperture_devices
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchLabels:
            nccl-sweep/role: worker
        namespaceSelector: {}
        topologyKey: kubernetes.io/hostname
  initContainers:
  - name: tcpxo-daemon
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
    restartPolicy: Always
    command:
    - /bin/sh
    - -c
    - chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh --num_hops=2
    env:
    - name: LD_LIBRARY_PATH
      value: /usr/local/nvidia/lib64
    - name: HEALTH_CHECK_LOG_FILE
      value: /run/health-check
    securityContext:
      capabilities:
        add:
        - NET_ADMIN
        - NET_BIND_SERVICE
    startupProbe:
      exec:
        command:
        - cat
        - /run/health-check
      periodSeconds: 2
      failureThreshold: 60
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - name: nvidia
      mountPath: /usr/local/nvidia/lib64
    - name: sys
      mountPath: /hostsysfs
    - name: proc-sys
      mountPath: /hostprocsysfs
  hostname: nccl-sweep-0
  subdomain: nccl-sweep
  activeDeadlineSeconds: 8780
---
apiVersion: v1
kind: Pod
metadata:
  name: nccl-sweep-1
  labels:
    sidecar.istio.io/inject: 'false'
    istio.io/dataplane-mode: none
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
    nccl-sweep/node-rank: '1'
    nccl-sweep/role: worker
  annotations:
    sidecar.istio.io/inject: 'false'
    linkerd.io/inject: disabled
    karpenter.sh/do-not-disrupt: 'true'
    cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    devices.gke.io/container.tcpxo-daemon: |
      - path: /dev/nvidia0
      - path: /dev/nvidia1
      - path: /dev/nvidia2
      - path: /dev/nvidia3
      - path: /dev/nvidia4
      - path: /dev/nvidia5
      - path: /dev/nvidia6
      - path: /dev/nvidia7
      - path: /dev/nvidiactl
      - path: /dev/nvidia-uvm
      - path: /dev/dmabuf_import_helper
    networking.gke.io/default-interface: eth0
    networking.gke.io/interfaces: '[{"interfaceName": "eth0", "network": "default"}, {"interfaceName": "eth1", "network":
      "vpc1"}, {"interfaceName": "eth2", "network": "vpc2"}, {"interfaceName": "eth3", "network": "vpc3"}, {"interfaceName":
      "eth4", "network": "vpc4"}, {"interfaceName": "eth5", "network": "vpc5"}, {"interfaceName": "eth6", "network": "vpc6"},
      {"interfaceName": "eth7", "network": "vpc7"}, {"interfaceName": "eth8", "network": "vpc8"}]'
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
    - export LD_LIBRARY_PATH="$NCCL_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" && source "$NCCL_LIB_DIR/nccl-env-profile.sh"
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
    - --node-rank
    - '1'
    env:
    - name: NODE_NAME
      valueFrom:
        fieldRef:
          fieldPath: spec.nodeName
    - name: NCCL_LIB_DIR
      value: /usr/local/nvidia/lib64
    - name: NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY
      value: /dev/aperture_devices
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
      mountPath: /usr/local/nvidia/lib64
    - name: aperture-devices
      mountPath: /dev/aperture_devices
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      requests:
        nvidia.com/gpu: '8'
      limits:
        nvidia.com/gpu: '8'
  volumes:
  - name: nccl-sweep
    configMap:
      name: nccl-sweep
  - name: shm
    emptyDir:
      medium: Memory
  - name: nvidia
    hostPath:
      path: /home/kubernetes/bin/nvidia/lib64
  - name: sys
    hostPath:
      path: /sys
  - name: proc-sys
    hostPath:
      path: /proc/sys
  - name: aperture-devices
    hostPath:
      path: /dev/aperture_devices
  nodeSelector:
    cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchLabels:
            nccl-sweep/role: worker
        namespaceSelector: {}
        topologyKey: kubernetes.io/hostname
  initContainers:
  - name: tcpxo-daemon
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21
    restartPolicy: Always
    command:
    - /bin/sh
    - -c
    - chmod 755 /fts/entrypoint_rxdm_container.sh && exec /fts/entrypoint_rxdm_container.sh --num_hops=2
    env:
    - name: LD_LIBRARY_PATH
      value: /usr/local/nvidia/lib64
    - name: HEALTH_CHECK_LOG_FILE
      value: /run/health-check
    securityContext:
      capabilities:
        add:
        - NET_ADMIN
        - NET_BIND_SERVICE
    startupProbe:
      exec:
        command:
        - cat
        - /run/health-check
      periodSeconds: 2
      failureThreshold: 60
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - name: nvidia
      mountPath: /usr/local/nvidia/lib64
    - name: sys
      mountPath: /hostsysfs
    - name: proc-sys
      mountPath: /hostprocsysfs
  hostname: nccl-sweep-1
  subdomain: nccl-sweep
  activeDeadlineSeconds: 8780
