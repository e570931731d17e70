#!/bin/bash
# Stands in for each of the programs that a scan runs, and counts the runs. Just before the run
# whose number is in /var/fault/at, it sources /var/fault/action.
program=/usr/bin/${0##*/}
if [ -n "${CONFGAP_SESSION:-}" ] && [ -e /var/fault/at ]; then
  echo >> /var/fault/runs
  mapfile runs < /var/fault/runs
  if [ "${#runs[@]}" -ge "$(< /var/fault/at)" ] && mv /var/fault/at /var/fault/done; then
    unset CONFGAP_SESSION
    # shellcheck source=/dev/null
    . /var/fault/action
  fi
fi
exec "$program" "$@"
