#!/bin/bash
# Starts the network, the control plane, DNS and the nodes. Runs inside the cluster's namespaces.
set -euo pipefail
. "$(dirname "$0")/common.sh"
require_private_namespaces

background() {
  local name=$1
  shift
  setsid "$@" >"$STATE/log/$name.log" 2>&1 &
}

start_bridge() {
  ip link set lo up
  ip link add br0 type bridge
  ip addr add $HUB/24 dev br0
  ip link set br0 up
  sysctl -qew net.bridge.bridge-nf-call-iptables=0
}

start_control_plane() {
  cd "$STATE/pki"
  background etcd etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  # Node names do not resolve, so logs and exec must go by address. No kube-proxy runs here, so webhooks must too.
  # WatchList needs progress reports that this etcd lacks: a watch with no version would time out.
  background apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --feature-gates WatchList=false \
    --bind-address $HUB --advertise-address $HUB --service-cluster-ip-range 10.96.0.0/16 --enable-aggregator-routing \
    --tls-cert-file api.crt --tls-private-key-file api.key --client-ca-file ca.crt \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file tokens.pub --service-account-signing-key-file tokens.key \
    --kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
    --kubelet-certificate-authority ca.crt --kubelet-preferred-address-types InternalIP
  wait_for 180 admin get --raw /readyz
  background controller-manager kube-controller-manager --kubeconfig "$STATE/controller-manager.kubeconfig" \
    --leader-elect=false --secure-port 0 --use-service-account-credentials \
    --service-account-private-key-file tokens.key --root-ca-file ca.crt --flex-volume-plugin-dir /run/flexvolume
  background scheduler kube-scheduler --kubeconfig "$STATE/scheduler.kubeconfig" --leader-elect=false --secure-port 0
}

start_dns() {
  admin create clusterrole coredns --verb list,watch \
    --resource endpoints,services,pods,namespaces,endpointslices.discovery.k8s.io >/dev/null
  admin create clusterrolebinding coredns --clusterrole coredns --user coredns >/dev/null
  cat >"$STATE/Corefile" <<E
.:53 {
  bind $HUB
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig "$STATE/dns.kubeconfig" lab
    pods insecure
    ttl 1
  }
}
E
  background coredns coredns -conf "$STATE/Corefile"
}

plug_in_node() {
  local i=$1 j there="ip -n node$1"
  ip netns add "node$i"
  ip link add "node$i" type veth peer name eth0 netns "node$i"
  ip link set "node$i" master br0 up
  $there link set lo up
  $there addr add "$(node_address "$i")/24" dev eth0
  $there link set eth0 up
  # With no default route, a Service's address must be routable before kube-proxy rewrites it.
  $there route add 10.96.0.0/16 via $HUB
  ip route add "10.244.$i.0/24" via "$(node_address "$i")"
  for j in $(seq $NODES); do
    [ "$i" = "$j" ] || $there route add "10.244.$j.0/24" via "$(node_address "$j")"
  done
}

start_node() (
  join_cgroup "node$1"
  # Under v2 a cgroup that shares out controllers may hold no process, so the node's own go one further down.
  background "node$1" nsenter --net="/run/netns/node$1" \
    unshare --cgroup bash -c '. "$0" && { cgroup_v1 || join_cgroup "node$1/init"; } && shift && exec "$@"' \
    "$LAB/common.sh" "$1" unshare --mount --uts --ipc --pid --fork --mount-proc catatonit -- "$LAB/node.sh" "$1"
  echo $! >"$STATE/node$1.pid"
)

untainted() { [ -z "$(admin get nodes -o 'jsonpath={.items[*].spec.taints}')" ]; }

join_cgroup control
mount -t tmpfs tmpfs /run
start_bridge
"$LAB/pki.sh"
start_control_plane
start_dns
for i in $(seq $NODES); do
  plug_in_node "$i"
  start_node "$i"
done
wait_for 180 admin get serviceaccount default
for i in $(seq $NODES); do
  wait_for 240 admin wait --for condition=Ready "node/node$i" --timeout 10s
done
wait_for 120 untainted
