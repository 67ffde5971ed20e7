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

for name in */; do
  name=${name%/}
  pins=$(cat "$name/go.mod" "$name/go.sum" | sha256sum)
  [ ! -d "$out/src/$name" ] || [ "$(cat "$out/$name.pins" 2>/dev/null)" != "$pins" ] || continue
  echo "building $name"
  go -C "$name" install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' tool
  ln -sfn "$(go -C "$name" list -f '{{.Module.Dir}}' tool | sort -u)" "$out/src/$name"
  echo "$pins" >"$out/$name.pins"
done
