#!/bin/bash
# Kills the cluster's init: the kernel ends its PID namespace, and mounts and links go with it.
set -euo pipefail
. "$(dirname "$0")/common.sh"
if [ ! -f "$STATE/cgroups" ]; then
  [ -z "$(ls -A "$STATE" 2>/dev/null)" ] || die "$STATE holds files that are not a cluster's; name another folder"
  exit 0
fi
if pid=$(init_pid); then
  kill -KILL "$pid"
  wait_for 120 test ! -e "/proc/$pid/ns/pid"
fi
while read -r group; do
  [ ! -d "$group" ] || wait_for 60 find "$group" -depth -type d -delete
done <"$STATE/cgroups"
rm -rf --one-file-system "$STATE"
