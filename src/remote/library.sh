# shellcheck shell=sh
# The functions that the collector's requests call. They only read, and need no more than
# coreutils or BusyBox. The first argument of a batch function is a random marker.

export LC_ALL=C TZ=UTC0 QUOTING_STYLE=literal SYSTEMD_PAGER='' SYSTEMD_COLORS=0
unset POSIXLY_CORRECT cg_way cg_states

# The first and the last line of a private key, as in redact/private_key.rs.
cg_key_start='PRIVATE KEY( BLOCK)?-----|---- BEGIN SSH2 [A-Z ]*PRIVATE KEY|-----BEGIN OpenVPN |PuTTY-User-Key-File-[0-9]|AGE-SECRET-KEY-(PQ-)?1'
cg_key_end='---- ?END|Private-MAC:|AGE-SECRET-KEY-'

# Runs a command for at most 20 seconds.
cg_limit() {
  if command -v timeout > /dev/null; then timeout -s KILL 20 "$@"; else "$@"; fi
}

# The same in the place of a subshell, which saves a process.
cg_exec() {
  if command -v timeout > /dev/null; then exec timeout -s KILL 20 "$@"; else exec "$@"; fi
}

# cg_many PROGRAM OPTION OPTION PATH...: runs the program on the paths, however many there are.
cg_many() {
  cg_n=$1 cg_a=$2 cg_b=$3
  shift 3
  if [ $# -gt 4000 ]; then
    # Each run of head starts without the empty line that it puts between files. After a run that
    # was killed there is no other, so that the answer lacks its end.
    # shellcheck disable=SC2016 # for the inner shell
    printf '%s\0' "$@" | xargs -0 -n 400 sh -c \
      '"$0" "$@"; [ $? -lt 126 ] || exit 255; [ "$0" != head ] || echo' "$cg_n" "$cg_a" "$cg_b" --
  else
    "$cg_n" "$cg_a" "$cg_b" -- "$@"
  fi
}

# lstat of each path. The root comes last, to show that stat got to the end.
cg_stat() {
  cg_m=$1
  shift
  for cg_p; do
    [ -d "$cg_p" ] || continue
    [ -x "$cg_p" ] || printf '\n%sX%s' "$cg_m" "$cg_p"
    [ -r "$cg_p" ] || printf '\n%sR%s' "$cg_m" "$cg_p"
  done
  echo
  cg_many stat -c "${cg_m}S%f %u %g %s %d %i|%y|%z|%w|%x|%n${cg_m}N%N" "$@" /.
}

# The start of each file. The marker is a spelling of /dev/null, which the caller puts before
# each path, so that one `head` reads them all and no content can pass for a boundary.
cg_read() {
  shift
  cg_many head -v -c8388609 "$@"
}

cg_tail() {
  shift
  cg_many tail -v -c131072 "$@"
}

# Runs a program with the host's Python, which writes no file for it.
cg_python() {
  for cg_p in python3 /usr/libexec/platform-python; do
    if command -v "$cg_p" > /dev/null; then break; fi
  done
  cg_limit "$cg_p" -IBSc "$1"
}

# As cg_read, with only the first certificate of each file, since it may hold the key too. sed's
# hold space says whether that is being waited for (w) or printed (p).
cg_certificate() {
  cg_read "$@" | sed -n '
    /^==> /{h;s/.*//;p;x;p;s/.*/w/;h;d;}
    x
    /^p/{x;p;/^-----/{s/.*//;h;};d;}
    /^w/{x;/^-----BEGIN CERT/{p;s/.*/p/;h;};d;}
    x'
}

# As cg_read, without the lines of any private key.
cg_public() {
  cg_read "$@" | cg_without_keys
}

# The hold space says whether a key has begun. The header of the next file ends it in any case.
cg_without_keys() {
  sed -r -e '/^==> /{x;s/.*//;x;b' -e '}' -e "/$cg_key_start/h" -e 'x;/./!{x;b' -e '}' \
    -e "x;/$cg_key_end/{x;s/.*//;x;}" -e 's/.*//'
}

# Prints a regular file without changing its access time, where dd and our privilege allow that.
cg_keep_atime() {
  dd if="$1" iflag=noatime,nonblock bs=65536 || cat -- "$1"
}

# The same for as much of the file as cg_read gives, or a little more.
cg_start_keeping_atime() {
  dd if="$1" iflag=noatime,nonblock,fullblock bs=65536 count=129 || head -c 8388609 -- "$1"
}

cg_hash() {
  shift
  cg_many sha256sum -t -t "$@"
}

# Names the files that hold a private key, which must not leave the host.
cg_private() {
  shift
  cg_many grep -lE -e"$cg_key_start" "$@"
}

# As cg_read, but only if it is certain that none of the files holds a private key.
cg_keyless() {
  shift
  cg_many grep -qE -e"$cg_key_start" "$@"
  [ $? != 1 ] || cg_read - "$@"
}

cg_units() {
  cg_m=Id,Names,LoadState,ActiveState,SubState,MainPID,FragmentPath,DropInPaths,NeedDaemonReload
  cg_m=$cg_m,EnvironmentFiles,Environment,ExecStart,ExecMainStartTimestamp,CanReload,TriggeredBy
  cg_m=$cg_m,ExecMainStartTimestampMonotonic,InactiveEnterTimestamp,PAMName
  cg_m=$cg_m,ActiveEnterTimestamp,WorkingDirectory,RootDirectory,RootImage,Type,User,Group
  cg_m=$cg_m,SupplementaryGroups,DynamicUser,Triggers,Accept,RefuseManualStop,RefuseManualStart
  shift
  systemctl show -p "$cg_m" ${cg_states:+"--state=$cg_states"} -- "$@" init.scope
}

# A plain name bypasses the state filter, but makes systemd load an unloaded unit. The link is
# there while the unit is active; before systemd 236 there are none, and then there is no filter.
cg_busy_units() {
  shift
  if [ -d /run/systemd/units ]; then
    cg_states=running,failed,activating,deactivating,reloading,refreshing,mounting
    cg_states=$cg_states,waiting,listening
  fi
  for cg_p; do
    shift
    if [ "${cg_p#\*}" != "$cg_p" ] || [ -L "/run/systemd/units/invocation:$cg_p" ]; then
      set -- "$@" "$cg_p"
    fi
  done
  cg_units - "$@"
  cg_n=$? cg_states=
  return "$cg_n"
}

# cg_grep RUNNER FILE OPTION...: searches that file of every process. The status is xargs' own.
cg_grep() {
  cg_a=$1 cg_b=$2
  shift 2
  if cg_are_few /proc/[0-9]*; then
    "$cg_a" grep -H "$@" /proc/[0-9]*/"$cg_b"
    case $? in 0) ;; 1 | 2) return 123 ;; *) return 125 ;; esac
  else
    printf '%s\0' /proc/[0-9]*/"$cg_b" | "$cg_a" xargs -0 grep -H "$@"
  fi
}

cg_are_few() { [ $# -le 4000 ]; }

# The last entries of this boot that fit the matches, as JSON lines.
cg_journal() {
  shift
  set -- -q -b -n 2000 -o json "$@"
  cg_m=MESSAGE,MESSAGE_ID,UNIT,JOB_TYPE,JOB_RESULT,RESULT,CONTAINER_ID_FULL
  journalctl --output-fields=$cg_m "$@" || journalctl "$@"
}

# Prints the starts of two new processes in ticks since boot, then the times of day at which their
# entries in /proc were first looked at. Each pair gives the time of boot to a tick, which btime
# does not.
cg_clock() (
  read -r cg_first < /proc/self/stat
  echo "$cg_first"
  (
    read -r cg_second < /proc/self/stat
    echo "$cg_second"
    exec stat -c %z "/proc/${cg_first%% *}/stat" /proc/self/stat
  )
  # Keeps the two apart in a shell that saves the fork for a last command.
  :
)

# The start of each of the files, then of each process's stat. /dev/null comes last, to show that
# head got to the end.
cg_processes() {
  for cg_p; do
    shift
    if [ -f "$cg_p" ]; then set -- "$@" "$cg_p"; fi
  done
  cg_many head -v -c2048 "$@" /proc/[0-9]*/stat /dev/null
}

# Finds out, once, which program can change the user.
cg_choose_as() {
  if [ -n "${cg_way-}" ]; then
    return
  elif setpriv --reuid 65534 --regid 65534 --clear-groups true; then
    cg_way=setpriv
  elif chroot --skip-chdir / true; then
    cg_way=chroot
  else
    cg_way=nsenter
  fi
} < /dev/null > /dev/null 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-

# cg_as UID GID GROUPS COMMAND...: runs the command as that user, without a terminal or PAM session.
cg_as() (
  cg_u=$1 cg_g=$2 cg_groups=${3:-$2}
  shift 3
  exec 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-
  cg_choose_as
  case $cg_way in
    setpriv) set -- setpriv --reuid "$cg_u" --regid "$cg_g" --groups "$cg_groups" "$@" ;;
    chroot) set -- chroot --skip-chdir --userspec="+$cg_u:+$cg_g" --groups="$cg_groups" / "$@" ;;
    *) set -- nsenter -S "$cg_u" -G "$cg_g" "$@" ;;
  esac
  if command -v setsid > /dev/null; then setsid "$@"; else "$@"; fi
)
