# shellcheck shell=sh
# Runs under `unshare -m`. Copies the host's mounts into a new root in which every write lands
# in memory and vanishes with the namespace. LOGS COMMAND...: runs the command there, with an
# empty file in the place of each of the logs, whose paths are separated by spaces.
# Any failure before the command starts ends the script without a run.

set -e
logs=$1
shift
mount -n --make-rprivate /
stage=/sys/fs
[ -d $stage ] || stage=/mnt

seen=' ' in_order=yes
while read -r _ spelled type _; do
  case $seen in *" $spelled "*) continue ;; esac
  case $type in autofs | rootfs | nsfs | squashfs) continue ;; esac
  case $spelled in
    /dev/shm | /run/lock) ;;
    / | /proc | /proc/* | /sys | /sys/* | /dev | /dev/* | /run/*/*) continue ;;
    /var/lib/docker/* | /var/lib/kubelet/* | /var/lib/containers/*) continue ;;
  esac
  case $seen in *" $spelled/"*) in_order= ;; esac
  seen="$seen$spelled "
done < /proc/self/mounts
mount -n -t tmpfs -o mode=755,size=256m confgap $stage

# An overlay copies a whole file that is opened for writing.
umask 0
: > $stage/empty
umask 022
empty_logs() {
  for log in $logs; do
    [ ! -s "$1$log" ] || printf '%s %s none bind 0 0\n' $stage/empty "$root$log"
  done
}

cover() {
  n=$((n + 1))
  if [ -d "$1" ] && mkdir $stage/u$n $stage/w$n &&
    mount -n -t overlay -o "lowerdir=$1,upperdir=$stage/u$n,workdir=$stage/w$n" confgap "$root$1"
  then
    return
  fi
  # A write here fails, and the caller does not take that for a bad config.
  mount -n -o bind "$1" "$root$1"
  mount -n -o remount,bind,ro "$root$1"
}

# One mkdir and one mount do it all, where every mount takes an overlay.
at_once() {
  root=$stage/all folders=$stage/all
  for point in / $points; do
    n=$((n + 1))
    folders="$folders $stage/u$n $stage/w$n"
    printf 'confgap %s overlay lowerdir=%s,upperdir=%s,workdir=%s 0 0\n' \
      "$root$point" "$point" $stage/u$n $stage/w$n
    # Before the other overlays, since the real /dev would hide that of /dev/shm.
    [ "$point" != / ] || printf '%s %s none rbind 0 0\n' /proc $root/proc /dev $root/dev
  done > $stage/fstab || return
  empty_logs '' >> $stage/fstab || return
  # shellcheck disable=SC2086 # split on purpose
  mkdir $folders && mount -n -a -T $stage/fstab && [ -e $root/proc/self ] && [ -c $root/dev/null ]
}

one_by_one() {
  root=$stage/root
  mkdir $root
  cover /
  mount -n -o rbind /proc $root/proc
  mount -n -o rbind /dev $root/dev
  for point in $points; do
    case $point in *\\*) point=$(printf %b "$point") ;; esac
    if [ -e "$root$point" ]; then cover "$point"; fi
  done
  empty_logs $root > $stage/logs
  if [ -s $stage/logs ]; then mount -n -a -T $stage/logs || :; fi
}

set -f
n=0
points=$seen
# A mount must come after the one that holds it.
# shellcheck disable=SC2086 # split on purpose: /proc/mounts spells a space as \040
[ "$in_order" ] || points=$(printf '%s\n' $seen | sort)
at_once || one_by_one
mount -n -o remount,bind,ro $root/dev
exec chroot $root "$@"
