#!/bin/bash
# Builds containers/steps.Containerfile with no registry, on a Debian base made here, and loads it on the test
# cluster as localhost/nccl-sweep:built. Needs root, buildah and debootstrap.
set -euo pipefail
cd "$(dirname "$0")/../../.."
work=$PWD/.cache/steps-image
image=localhost/nccl-sweep:built
build() { buildah --root "$work/store" --runroot "$work/run" --storage-driver overlay "$@"; }

mkdir -p "$work"
if ! build inspect --type image localhost/debian-python >/dev/null 2>&1; then
  [ -d "$work/base" ] || debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$work/base"
  rm -f "$work"/base/var/cache/apt/archives/*.deb
  container=$(build from scratch)
  build copy -q "$container" "$work/base" /
  build config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$container"
  build commit -q --rm "$container" localhost/debian-python
fi
python3 -m pip download -q --no-deps -d "$work/wheels" -r containers/steps-requirements.txt setuptools wheel
build build --pull-never --network none -v "$work/wheels:/wheels:ro" -f containers/steps.Containerfile -t $image \
  --build-arg BASE=localhost/debian-python --build-arg PIP_FIND_LINKS=/wheels --build-arg PIP_NO_INDEX=1 .
build images
rm -f "$work/image.tar"
build push -q $image "docker-archive:$work/image.tar:$image"
tests/support/lab/lab load "$work/image.tar"
