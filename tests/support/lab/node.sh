#!/bin/bash
# Runs node N: containerd, kubelet and kube-proxy, in namespaces that hub.sh has just made.
set -euo pipefail
. "$(dirname "$0")/common.sh"
require_private_namespaces
i=$1
NODE=$STATE/node$i

# Private standard folders let every node use the stock paths.
mount_private_folders() {
  local controller options
  mkdir -p "$NODE"/{lib,log,cni}
  mount -t tmpfs tmpfs /run
  mount --bind "$NODE/lib" /var/lib
  mount --bind "$NODE/log" /var/log
  # A fresh sysfs shows this node's links, and fresh cgroup mounts are rooted at this node's cgroup.
  mount -t sysfs sysfs /sys
  if ! cgroup_v1; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    share_controllers /sys/fs/cgroup
    return
  fi
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in $CONTROLLERS; do
    options=$(awk -F: -v c="$controller" '$2 ~ "(^|,|=)" c "(,|$)" {print $2}' /proc/self/cgroup)
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${options/name=/none,name=}" cgroup "/sys/fs/cgroup/$controller"
  done
}

# kubelet sets these for the whole machine unless they already hold its values.
hide_host_sysctls() {
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=/run/sysctl-$(basename "${setting%=*}")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# containerd's default container, plus the read-only mounts that the lab's images link into.
container_spec() {
  ctr oci spec | "$VENV/bin/python" -c '
import json, sys
spec = json.load(sys.stdin)
del spec["process"]["rlimits"], spec["process"]["noNewPrivileges"]
for name, source in zip(sys.argv[1::2], sys.argv[2::2]):
    options = ["bind", "ro", "rprivate"]
    spec["mounts"].append(dict(destination="/.host/" + name, source=source, type="bind", options=options))
json.dump(spec, sys.stdout)
' usr /usr python "$(python_prefix)" venv "$VENV" checkout "$CHECKOUT" tools "$TOOLS"
}

start_containerd() {
  local image
  cat >"$NODE/cni/10-lab.conflist" <<E
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0",
 "isDefaultGateway": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$i.0/24"}]]}}]}
E
  cat >"$NODE/containerd.toml" <<E
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  restrict_oom_score_adj = true # no sandbox starts otherwise, where root lacks CAP_SYS_RESOURCE
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$NODE/cni"
E
  # ctr needs a daemon to print the default spec, and the daemon reads its spec only at start.
  containerd --config "$NODE/containerd.toml" >"$STATE/log/containerd$i.log" 2>&1 &
  wait_for 120 ctr version
  container_spec >"$NODE/container.json"
  for image in "$IMAGES"/*.tar; do ctr -n k8s.io images import "$image"; done
  kill $!
  wait $! || true
  cat >>"$NODE/containerd.toml" <<E
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  base_runtime_spec = "$NODE/container.json"
E
  containerd --config "$NODE/containerd.toml" >>"$STATE/log/containerd$i.log" 2>&1 &
  wait_for 120 ctr version
}

start_kubelet() {
  cat >"$NODE/kubelet.yaml" <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [$HUB]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
evictionHard: {memory.available: 100Mi}
authentication: {x509: {clientCAFile: "$STATE/pki/ca.crt"}}
tlsCertFile: "$STATE/pki/node$i.crt"
tlsPrivateKeyFile: "$STATE/pki/node$i.key"
E
  kubelet --config "$NODE/kubelet.yaml" --kubeconfig "$STATE/node$i.kubeconfig" \
    --node-ip "$(node_address "$i")" >"$STATE/log/kubelet$i.log" 2>&1 &
}

hostname "node$i"
mount_private_folders
hide_host_sysctls
mount --make-rshared /
sysctl -qw net.ipv4.ip_forward=1
start_containerd
start_kubelet
# A conntrack maximum of 0 leaves the machine's own limit alone.
kube-proxy --kubeconfig "$STATE/proxy.kubeconfig" --proxy-mode iptables --cluster-cidr 10.244.0.0/16 \
  --conntrack-max-per-core 0 --oom-score-adj 0 >"$STATE/log/proxy$i.log" 2>&1 &
wait
