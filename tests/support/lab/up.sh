#!/bin/bash
# Starts the cluster inside private PID, mount and network namespaces, which have no route out.
set -euo pipefail
. "$(dirname "$0")/common.sh"
! init_pid >/dev/null || die "a cluster is already up in $STATE"
[ -f "$IMAGES/steps.tar" ] || die "the images are missing; run 'lab install'"
"$LAB/down.sh"
mkdir -p "$STATE"/{log,pki}
chmod 700 "$STATE"
touch "$STATE/cgroups"
trap 'tail -n 5 "$STATE"/log/* >&2; echo "lab: the cluster did not start; logs are in $STATE/log" >&2' ERR

# By default the whole cluster would weigh as much as one process, and starve on a busy machine.
if cgroup_v1; then
  # The cluster's cgroup is a child of the caller's, whose limits therefore still apply.
  for controller in $CONTROLLERS; do
    parent=$(awk -F: -v c="$controller" '$2 ~ "(^|,|=)" c "(,|$)" {print $3}' /proc/self/cgroup)
    group=$(realpath -m "/sys/fs/cgroup/$controller/$parent/nccl-sweep-lab-$$")
    [ ! -d "$group" ] || continue # cpu and cpuacct are often one hierarchy
    make_cgroup "$group"
    echo "$group" >>"$STATE/cgroups"
    [ ! -e "$group/cpu.shares" ] || echo 6144 >"$group/cpu.shares"
  done
else
  # Only the root can both hold processes and share out controllers, so the caller's cgroup cannot be the parent.
  group=/sys/fs/cgroup/nccl-sweep-lab-$$
  share_controllers /sys/fs/cgroup || die "cannot make cgroups here; in a container, use kind (docs/test-cluster.md)"
  make_cgroup "$group"
  echo "$group" >>"$STATE/cgroups"
  share_controllers "$group"
  echo 600 >"$group/cpu.weight"
fi

# None of the caller's variables, such as a proxy, reaches the cluster.
clean=(env -i PATH=/usr/sbin:/usr/bin HOME="$STATE" NCCL_SWEEP_LAB_STATE="$STATE")
setsid "${clean[@]}" unshare --pid --fork --kill-child --mount --mount-proc --net --uts --ipc \
  catatonit -- sleep infinity </dev/null >"$STATE/log/init.log" 2>&1 &
wait_for 30 pgrep -P $! -x catatonit
pid=$(pgrep -P $! -x catatonit)
echo "$pid $(started_at "$pid")" >"$STATE/init.pid"
"${clean[@]}" nsenter -t "$pid" -p -m -n -u -i "$LAB/hub.sh" </dev/null
echo "lab: $NODES nodes ready after $SECONDS s"
