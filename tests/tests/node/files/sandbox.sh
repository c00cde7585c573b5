#!/usr/bin/env bash
# sandbox.sh LOGS COMMAND...: runs COMMAND as on a machine of its own, with no way out. Whatever it
# starts ends with it, and only LOGS, which is its /var/log, is left.
set -euo pipefail

hierarchies() { awk '$3 == "cgroup" && $2 ~ "^/sys/fs/cgroup/" { print $2, $4 }' /proc/mounts; }

# Our cgroup in the hierarchy mounted at $1.
own_cgroup() {
  local pattern="(^|,|=)$(basename "$1")(,|\$)"
  echo "$1$(awk -F: -v pattern="$pattern" '$2 ~ pattern { print $3 }' /proc/self/cgroup)"
}

# The containers' cgroups go below one of our own, so that they can be found and removed.
outside() {
  cgroups=()
  while read -r folder _; do
    cgroups+=("$(own_cgroup "$folder")/purser-node-$$")
  done < <(hierarchies)
  [ ${#cgroups[@]} -gt 0 ] || cgroups=("/sys/fs/cgroup/purser-node-$$")
  mkdir -p "${cgroups[@]}" /var/lib/kubelet /var/lib/cni
  trap 'find "${cgroups[@]}" -depth -type d -delete' EXIT
  (
    for cgroup in "${cgroups[@]}"; do
      for file in cpuset.cpus cpuset.mems; do
        [ ! -e "$cgroup/../$file" ] || cat "$cgroup/../$file" >"$cgroup/$file"
      done
      echo $BASHPID >"$cgroup/cgroup.procs"
    done
    exec unshare --net --mount --pid --fork --uts --ipc --cgroup --mount-proc --kill-child "$0" "$@"
  )
}

mount_cgroups() {
  local found folder options
  found=$(hierarchies)
  mount -t tmpfs tmpfs /sys/fs/cgroup
  if [ -z "$found" ]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    # A cgroup that hands controllers down may hold no process itself.
    mkdir /sys/fs/cgroup/init
    xargs -n1 </sys/fs/cgroup/cgroup.procs >/run/pids
    while read -r pid; do echo "$pid" >/sys/fs/cgroup/init/cgroup.procs || true; done </run/pids
    sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    return
  fi
  while read -r folder options; do
    mkdir "$folder"
    [[ $options != *name=* ]] || options+=,none
    mount -t cgroup -o "$options" cgroup "$folder"
  done <<<"$found"
}

inside() {
  hostname worker
  ip link set lo up
  ip link add cni0 type bridge
  ip address add 10.244.0.1/24 dev cni0
  ip address add 192.0.2.1/32 dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/16 dev cni0

  for folder in /run /var/lib/kubelet /var/lib/cni; do mount -t tmpfs tmpfs $folder; done
  mount --bind "$1" /var/log
  mount_cgroups
  mount --make-rshared /

  # The kubelet would set these for the whole machine, unless they seem to be set already.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done

  # Not exec: as process 1, this shell reaps what the containers leave.
  "${@:2}" || exit
}

if [ $$ = 1 ]; then inside "$@"; else outside "$@"; fi
