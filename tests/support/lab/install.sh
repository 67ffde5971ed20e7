#!/bin/bash
# Installs the programs that the cluster lacks, then builds its images.
set -euo pipefail
. "$(dirname "$0")/common.sh"

DEBIAN_PACKAGES="buildah catatonit containerd containernetworking-plugins iproute2 iptables
  openmpi-bin openssh-client openssh-server openssl procps runc"
KUBERNETES=1.34.3

[ -x "$VENV/bin/python" ] || die "$VENV is missing; the pods use its packages. Run 'make install'"
mkdir -p "$CACHE"
exec 9>"$CACHE/install.lock"
flock 9

missing=$(for package in $DEBIAN_PACKAGES; do
  [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || echo "$package"
done)
if [ -n "$missing" ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing 9>&-
fi

if ! (cd "$TOOLS/bin" && ls kube-apiserver kubelet kubectl etcd coredns argo weed helm) >/dev/null 2>&1; then
  command -v micromamba >/dev/null || die "needs micromamba on PATH, to install Kubernetes from conda-forge"
  if [ -d "$TOOLS/conda-meta" ]; then action=install; else action=create; fi
  micromamba $action -q -y -p "$TOOLS" -c conda-forge \
    kubernetes-{server,node,client}=$KUBERNETES etcd coredns argo-cli seaweedfs kubernetes-helm
fi

# Only unpacked, since installing them would start their servers.
if [ ! -x "$CACHE/monitoring/usr/bin/prometheus-pushgateway" ]; then
  mkdir -p "$CACHE/monitoring"
  apt-get update -qq
  (cd "$CACHE/monitoring" && apt-get download -qq prometheus prometheus-pushgateway &&
    for package in *.deb; do dpkg -x "$package" . && rm "$package"; done)
fi

"$CHECKOUT/tests/support/tools/build.sh" "$CACHE/go"

# buildah's mounts stay in a namespace of their own.
unshare --mount "$LAB/images.sh"
