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
data:
  mpirun.sh: |
    mpirun=$(command -v mpirun) || { echo "mpirun: not found" >&2; exit 127; }
    exec "$mpirun" "$@"
  restore.sh: |
    until [ -e /dev/shm/nccl-sweep.env ]; do sleep 1; done
    exec env -i NODE_RANK="$OMPI_COMM_WORLD_RANK" bash -c '. /dev/shm/nccl-sweep.env; cd "$PWD"; exec "$@"' nccl-sweep "$@"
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
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: nccl-sweep
  labels:
    app.kubernetes.io/managed-by: nccl-sweep
    nccl-sweep/run: nccl-sweep
    nccl-sweep/launch: nccl-sweep
spec:
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 0
    activeDeadlineSeconds: 8780
    schedulingPolicy:
      minAvailable: 1
    ttlSecondsAfterFinished: 300
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        metadata:
          labels:
            sidecar.istio.io/inject: 'false'
            istio.io/dataplane-mode: none
            app.kubernetes.io/managed-by: nccl-sweep
            nccl-sweep/run: nccl-sweep
            nccl-sweep/launch: nccl-sweep
            nccl-sweep/role: launcher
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
            image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
            command:
            - bash
            - -c
            - while read -r host _; do until getent hosts "$host" >/dev/null; do sleep 1; done; done </etc/mpi/hostfile; exec
              "$@"
            - nccl-sweep
            - bash
            - /opt/nccl-sweep/mpirun.sh
            - --allow-run-as-root
            - --hostfile
            - /etc/mpi/hostfile
            - -np
            - '2'
            - --map-by
            - ppr:1:node
            - --bind-to
            - none
            - --mca
            - plm_rsh_no_tree_spawn
            - '1'
            - --mca
            - plm_rsh_args
            - -p 2222 -o ConnectionAttempts=10 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR
            - bash
            - /opt/nccl-sweep/restore.sh
            - python3
            - /opt/nccl-sweep/node.zip
            - agent
            - --job-spec
            - /opt/nccl-sweep/job-spec
            - --nnodes
            - '2'
            - --master-addr
            - nccl-sweep-worker-0.nccl-sweep
            - --master-port
            - '29500'
            - --node-rank-from
            - NODE_RANK
            env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            volumeMounts:
            - name: nccl-sweep
              mountPath: /opt/nccl-sweep
              readOnly: true
            terminationMessagePolicy: FallbackToLogsOnError
            resources:
              requests:
                cpu: 100m
                memory: 256Mi
          volumes:
          - name: nccl-sweep
            configMap:
              name: nccl-sweep
          nodeSelector:
            node.kubernetes.io/instance-type: p4de.24xlarge
    Worker:
      replicas: 2
      restartPolicy: Never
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
            image: public.ecr.aws/deep-learning-containers/pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-ec2
            command:
            - bash
            - -c
            - umask 077; export -p >/dev/shm/nccl-sweep.env.new && mv /dev/shm/nccl-sweep.env.new /dev/shm/nccl-sweep.env;
              umask 022; mkdir -p /run/sshd; ls /etc/ssh/ssh_host_*_key &>/dev/null || ssh-keygen -A; exec /usr/sbin/sshd
              -De -p 2222 -o StrictModes=no -o PidFile=none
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
                nvidia.com/gpu: '8'
                vpc.amazonaws.com/efa: '4'
                hugepages-2Mi: 5120Mi
                memory: 8Gi
              limits:
                nvidia.com/gpu: '8'
                vpc.amazonaws.com/efa: '4'
                hugepages-2Mi: 5120Mi
            readinessProbe:
              tcpSocket:
                port: 2222
              periodSeconds: 2
          volumes:
          - name: nccl-sweep
            configMap:
              name: nccl-sweep
          - name: shm
            emptyDir:
              medium: Memory
          nodeSelector:
            node.kubernetes.io/instance-type: p4de.24xlarge
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
              - labelSelector:
                  matchLabels:
                    nccl-sweep/role: worker
                namespaceSelector: {}
                topologyKey: kubernetes.io/hostname
          activeDeadlineSeconds: 8780
