#!/bin/bash
# Writes the cluster's certificates, and a kubeconfig for each component.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$STATE/pki"

key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"; }

# certificate NAME SUBJECT [ALTERNATIVE NAMES]
certificate() {
  key "$1"
  openssl req -x509 -new -key "$1.key" -subj "$2" -CA ca.crt -CAkey ca.key -days 30 -out "$1.crt" \
    -addext basicConstraints=CA:FALSE -addext keyUsage=digitalSignature \
    -addext extendedKeyUsage=serverAuth,clientAuth ${3:+-addext "subjectAltName=$3"} 2>/dev/null
}

user() {
  certificate "$@"
  cat >"$STATE/$1.kubeconfig" <<E
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://$HUB:6443", certificate-authority: "$PWD/ca.crt"}}]
users: [{name: $1, user: {client-certificate: "$PWD/$1.crt", client-key: "$PWD/$1.key"}}]
contexts: [{name: lab, context: {cluster: lab, user: $1}}]
E
}

key ca
openssl req -x509 -new -key ca.key -subj /CN=lab-ca -days 30 -addext keyUsage=keyCertSign,cRLSign -out ca.crt
key tokens
openssl ec -in tokens.key -pubout -out tokens.pub 2>/dev/null
# 127.0.0.1 is for the tests' proxy.
certificate api /CN=kube-apiserver \
  "IP:$HUB,IP:10.96.0.1,IP:127.0.0.1$(printf ',DNS:kubernetes%s' '' .default{,.svc,.svc.cluster.local})"
user admin /O=system:masters/CN=admin
user controller-manager /CN=system:kube-controller-manager
user scheduler /CN=system:kube-scheduler
user proxy /CN=system:kube-proxy
user dns /CN=coredns
for i in $(seq $NODES); do
  user "node$i" "/O=system:nodes/CN=system:node:node$i" "IP:$(node_address "$i")"
done
