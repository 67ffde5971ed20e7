#!/bin/bash
# Builds the images that every node imports when it starts.
#
# They hold little but links into /.host, where node.sh has containerd mount this machine's /usr,
# Python and checkout in every container. So torch costs no copy, and a pod needs no hostPath.
set -euo pipefail
. "$(dirname "$0")/common.sh"
umask 022
mkdir -p "$IMAGES"
work=$(mktemp -d -p "$CACHE")
trap 'rm -rf "$work"' EXIT
root=$work/root
prefix=$(python_prefix)
python=$("$VENV/bin/python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
site=$root/opt/venv/lib/$python/site-packages

build() { buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@"; }

# save NAME BUILDAH-CONFIG-OPTIONS...: makes localhost/NAME:lab of the tree as it stands.
save() {
  local name=$1 container
  shift
  container=$(build from scratch)
  build copy -q "$container" "$root" / >/dev/null
  build config "$@" "$container"
  build commit -q --rm "$container" "docker-archive:$work/$name.tar:localhost/$name:lab" >/dev/null
  mv "$work/$name.tar" "$IMAGES/"
}

save_userland() {
  save "$1" --cmd bash --env OMP_NUM_THREADS=1 --env PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin
}

add_userland() {
  local path
  mkdir -p "$root"/{etc,home/user,root,run,usr/bin,usr/local/bin,var}
  mkdir -m 1777 "$root/tmp"
  ln -s ../run "$root/var/run"
  for path in bin sbin lib lib64; do ln -s "usr/$path" "$root/$path"; done
  for path in sbin lib lib64 libexec share; do ln -s "/.host/usr/$path" "$root/usr/$path"; done
  find /usr/bin -mindepth 1 -maxdepth 1 ! -name 'python*' -printf '/.host%p\0' | xargs -0 ln -s -t "$root/usr/bin"
  # The training operator's init container waits with it.
  printf '#!/bin/sh\nexec getent hosts "$1"\n' | install /dev/stdin "$root/usr/local/bin/nslookup"
  cp -a /etc/alternatives /etc/ld.so.cache /etc/openmpi "$root/etc/"
  printf '%s\n' 'root:*:0:0::/root:/bin/bash' 'sshd:*:100:65534::/run/sshd:/usr/sbin/nologin' \
    'user:*:1000:1000::/home/user:/bin/bash' >"$root/etc/passwd"
  printf '%s\n' root:x:0: user:x:1000: nogroup:x:65534: >"$root/etc/group"
}

# What MPIJob asks of an image: host keys, no prompt, and keys accepted from a Secret's mount.
add_ssh() {
  mkdir "$root/etc/ssh" "$root/run/sshd"
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$root/etc/ssh/ssh_host_ed25519_key"
  printf '%s\n' 'HostKey /etc/ssh/ssh_host_ed25519_key' 'StrictModes no' >"$root/etc/ssh/sshd_config"
  printf '%s\n' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' >"$root/etc/ssh/ssh_config"
}

# As in vendors' images, only the image's PATH leads to Python; a login through ssh does not.
add_python() {
  # The interpreter finds its shared library by the path that it was built for.
  if [ "$prefix" != /usr ]; then
    mkdir -p "$root$(dirname "$prefix")"
    rm -rf "${root:?}$prefix"
    ln -s /.host/python "$root$prefix"
  fi
  mkdir -p "$site" "$root/opt/venv/bin"
  echo "home = /.host/python/bin" >"$root/opt/venv/pyvenv.cfg"
  ln -s "/.host/python/bin/$python" "$root/opt/venv/bin/python3"
  ln -s python3 "$root/opt/venv/bin/python"
}

add_script() {
  printf '#!/bin/sh\nexec /opt/venv/bin/python3 /.host/venv/bin/%s "$@"\n' "$1" >"$root/opt/venv/bin/$1"
  chmod +x "$root/opt/venv/bin/$1"
}

# A folder named in a .pth file has its own .pth files ignored. That leaves out the editable
# install, so node code reaches a worker only in the way that the product sends it.
add_packages() {
  echo "/.host/venv/lib/$python/site-packages" >"$site/host.pth"
  add_script torchrun
}

add_project() {
  mkdir "$site/nccl_sweep"
  ln -s -t "$site/nccl_sweep" /.host/checkout/{components,configs,pipelines}
  add_script nccl-sweep
}

mkdir "$root"
cp /usr/bin/catatonit "$root/pause"
save pause --entrypoint '["/pause", "-P"]'
rm "$root/pause"
add_userland
add_ssh
save_userland no-python
add_python
save_userland no-torch
add_packages
save_userland worker
add_project
save_userland steps
