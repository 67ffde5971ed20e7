# Settings and functions that the lab's scripts share.
LAB=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CHECKOUT=$(cd "$LAB/../../.." && pwd)
VENV=$CHECKOUT/.venv
CACHE=$CHECKOUT/.cache/cluster
TOOLS=$CACHE/env
IMAGES=$CACHE/images
STATE=$(realpath -m "${NCCL_SWEEP_LAB_STATE:-$CACHE/state}")
NODES=4
HUB=10.99.0.1
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids systemd"
export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin

die() { echo "lab: $*" >&2; exit 1; }

admin() { kubectl --kubeconfig "$STATE/admin.kubeconfig" --cache-dir "$STATE/kubecache" "$@"; }

node_address() { echo "10.99.0.$((10 + $1))"; }

# The folder of the interpreter behind the virtual environment.
python_prefix() { "$VENV/bin/python" -c 'import sys; print(sys.base_prefix)'; }

started_at() { awk '{print $22}' "/proc/$1/stat" 2>/dev/null; }

# Prints the PID of the cluster's init, unless that number now belongs to another process.
init_pid() {
  local pid born
  read -r pid born 2>/dev/null <"$STATE/init.pid" || return 1
  [ "$(started_at "$pid")" = "$born" ] && echo "$pid"
}

# hub.sh and node.sh mount over /run and /var/lib, which must never happen to the host.
require_private_namespaces() {
  [ "$(cat /proc/1/comm)" = catatonit ] && [ -z "$(ip route show default)" ] || die "use 'lab up'"
}

# wait_for SECONDS COMMAND...
wait_for() {
  local end=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $end ] || { echo "lab: timed out: $*" >&2; return 1; }
    sleep 0.3
  done
}

cgroup_v1() { grep -q '^[0-9]*:memory:' /proc/self/cgroup; }

# Under v2, gives a cgroup's controllers to its children.
share_controllers() { sed 's/[a-z_]\+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

# A new v1 cpuset has no CPUs and takes no process until it is given its parent's.
make_cgroup() {
  mkdir "$1"
  if cgroup_v1 && [ -e "$1/cpuset.cpus" ]; then
    cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
    cat "$1/../cpuset.mems" >"$1/cpuset.mems"
  fi
}

# join_cgroup NAME: moves this shell into a new child of the cluster's cgroup, in every hierarchy.
join_cgroup() {
  local root
  while read -r root; do
    make_cgroup "$root/$1"
    echo $BASHPID >"$root/$1/cgroup.procs"
  done <"$STATE/cgroups"
}
