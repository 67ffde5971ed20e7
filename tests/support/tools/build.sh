#!/bin/bash
# build.sh FOLDER: builds the pinned Go tools into FOLDER/bin, and links each one's module as FOLDER/src/NAME.
set -euo pipefail
out=$(realpath -m "$1")
cd "$(dirname "$0")"
command -v go >/dev/null || { echo "needs Go on PATH, to build Argo and the operators" >&2; exit 1; }
# JobSet and Trainer need Go 1.27. Without optimisation, and with fewer collections, the build takes far less time.
export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 GOGC=400 GOBIN=$out/bin
umask 022
mkdir -p "$out/src"

# argoexec's signal_linux.go is a link to signal_darwin.go, and Go modules leave links out. So build a copy that has it.
with_argos_link() {
  rm -rf "$out/argo"
  cp -r --no-preserve=mode "$out/src/argo/" "$out/argo"
  ln -s signal_darwin.go "$out/argo/workflow/executor/osspecific/signal_linux.go"
  cp argo/go.mod "$out/argo.mod"
  cp argo/go.sum "$out/argo.sum"
  go mod edit -replace "github.com/argoproj/argo-workflows/v4=$out/argo" "$out/argo.mod"
  echo "-modfile=$out/argo.mod"
}

for name in */; do
  name=${name%/}
  pins=$(cat "$name/go.mod" "$name/go.sum" | sha256sum)
  [ ! -d "$out/src/$name" ] || [ "$(cat "$out/$name.pins" 2>/dev/null)" != "$pins" ] || continue
  echo "building $name"
  ln -sfn "$(go -C "$name" list -f '{{.Module.Dir}}' tool | sort -u)" "$out/src/$name"
  options=()
  [ "$name" != argo ] || options=("$(with_argos_link)")
  go -C "$name" install "${options[@]}" -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' tool
  echo "$pins" >"$out/$name.pins"
done
