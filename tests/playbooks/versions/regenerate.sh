#!/usr/bin/env bash
# Re-runs each playbook and rewrites run.log and truth.json.
#
#   ANSIBLE_BIN=<dir holding ansible-playbook> ./regenerate.sh [case ...]
#
# With VARIANT=2.16 it writes only run-2.16.log, and fails if the truth differs.
# Every host uses connection=local and every task writes only below a fresh
# temporary directory, shown as /srv/play in the logs. See ../README.md.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
bin=$(cd "${ANSIBLE_BIN:-$(dirname "$(command -v ansible-playbook)")}" && pwd)
[ -x "$bin/ansible-playbook" ] || { echo "set ANSIBLE_BIN" >&2; exit 2; }
tmp=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$tmp"' EXIT

cat > "$tmp/judge.py" <<'PY'
import json, os, pathlib, sys
play, case, prefix = (pathlib.Path(a) for a in sys.argv[1:4])
SEED = "version=1\n"
WORST_FIRST = ["unreachable", "handler-failed", "aborted-before-handlers", "never-notified", "ok", "unchanged"]
truth = {}
for host in sorted((play / "state").iterdir()):
    down = (host / "link-down").exists()
    verdicts = ["unreachable" if down else "unchanged"]
    for service in ("app", "proxy"):
        conf = (host / f"{service}.conf").read_text()
        m = {
            "config_changed": conf != SEED,
            "running_current_config": (host / f"{service}.loaded").read_text() == conf,
            "handler_left_unfinished": (host / f"{service}.restarting").exists(),
            "last_task_ran": (host / f"{service}.rollout").exists(),
        }
        if m["handler_left_unfinished"]:
            verdicts.append("handler-failed")
        elif m["config_changed"] and m["running_current_config"]:
            verdicts.append("ok")
        elif m["config_changed"]:
            verdicts.append("never-notified" if m["last_task_ran"] else "aborted-before-handlers")
    truth[host.name] = min(verdicts, key=WORST_FIRST.index)
variant = os.environ.get("VARIANT")
if not variant:
    (case / "truth.json").write_text(json.dumps({"hosts": truth}, indent=2) + "\n")
elif json.loads((case / "truth.json").read_text()) != {"hosts": truth}:
    sys.exit(f"{case.name}: truth differs under {variant}: {truth}")
log = (play / "ansible.log" if (play / "ansible.log").exists() else play / "stdout").read_bytes()
log = log.replace(bytes(play), b"/srv/play").replace(bytes(prefix), b"/srv/play/venv")
(case / (f"run-{variant}.log" if variant else "run.log")).write_bytes(log)
print(case.name, " ".join(f"{h}={v}" for h, v in truth.items()))
PY

# shellcheck disable=SC2317,SC2329 # called as $filter
stamp() { # what a CI runner does to a job's output
  while IFS= read -r line; do printf '%s %s\n' "$(date -u +%Y-%m-%dT%H:%M:%S.%7NZ)" "$line"; done
}

# shellcheck disable=SC2046 # one case a word
[ $# -gt 0 ] || set -- $(cd "$here" && for p in */playbook.yml; do dirname "$p"; done)
for name in "$@"; do
  case_dir=$here/$name play=$tmp/p
  rm -rf "$play" && mkdir "$play" && cp -R "$case_dir/." "$play"
  grep -qx 'ansible_connection=local' "$play/inventory.ini" || { echo "$name: not local" >&2; exit 2; }
  # shellcheck disable=SC2013 # one host a word
  for host in $(awk '/^\[/ { skip = /:/; next } !skip && NF { print $1 }' "$play/inventory.ini" | sort -u); do
    mkdir -p "$play/state/$host"
    for f in app.conf app.loaded proxy.conf proxy.loaded; do echo version=1 > "$play/state/$host/$f"; done
  done
  [ ! -f "$play/down" ] || while read -r host; do : > "$play/state/$host/link-down"; done < "$play/down"
  args=() vars=() filter=cat
  [ ! -f "$play/args" ] || mapfile -t args < "$play/args"
  [ ! -f "$play/env" ] || mapfile -t vars < "$play/env"
  [ "$name" != format-ci-timestamps ] || filter=stamp
  : > "$play/ansible.cfg"
  (
    cd "$play"
    env -i PATH=/usr/bin:/bin HOME="$play" TMPDIR="$play" USER=deploy LOGNAME=deploy LC_ALL=C.UTF-8 \
      PYTHONWARNINGS=ignore ANSIBLE_CONFIG="$play/ansible.cfg" ANSIBLE_FORKS=2 ANSIBLE_PIPELINING=1 \
      ANSIBLE_REMOTE_TMP="$play/tmp" ANSIBLE_PYTHON_INTERPRETER=auto_silent ${vars[@]+"${vars[@]}"} \
      "$bin/ansible-playbook" -i inventory.ini playbook.yml ${args[@]+"${args[@]}"} </dev/null 2>&1 | $filter > stdout
  ) || true
  python3 "$tmp/judge.py" "$play" "$case_dir" "$(dirname "$bin")" || status=1
done
exit "${status:-0}"
