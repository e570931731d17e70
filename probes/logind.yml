name: logind
description: systemd's login manager

unit: [systemd-logind.service]
process:
  name: systemd-logind
  executable: systemd-logind
usual-paths:
  - /usr/lib/systemd/systemd-logind
  - /etc/systemd/logind.conf
  - /run/systemd/logind.conf
  - /usr/lib/systemd/logind.conf
  - /etc/systemd/logind.conf.d/*
  - /run/systemd/logind.conf.d/*
  - /usr/local/lib/systemd/logind.conf.d/*
  - /usr/lib/systemd/logind.conf.d/*

vars:
  # systemd ships some of these files everywhere, and a plain path would count as `installed`.
  stem: [{ value: logind }]
  # Only folders that exist are watched, since much else comes and goes beside them.
  etc: [{ existing: [/etc/systemd/logind.conf.d] }]
  run: [{ existing: [/run/systemd/logind.conf.d] }]
  local: [{ existing: [/usr/local/lib/systemd/logind.conf.d] }]
  vendor: [{ existing: [/usr/lib/systemd/logind.conf.d] }]

files:
  - /etc/systemd/$stem.conf
  - /run/systemd/$stem.conf
  - /usr/lib/systemd/$stem.conf
  - $etc/*.conf
  - $run/*.conf
  - $local/*.conf
  - $vendor/*.conf
files-optional: true
dialect: ini

log:
  loaded: ^Config file reloaded

# A restart can end graphical sessions, and a reload never does.
apply:
  signal: HUP

security:
  medium: [KillUserProcesses, Kill*Users, RemoveIPC, IdleAction*, StopIdleSessionSec]
