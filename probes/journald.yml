name: journald
description: systemd's journal service and its namespaces

unit: [systemd-journald.service, systemd-journald@*.service]
usual-paths:
  - /usr/lib/systemd/systemd-journald
  - /etc/systemd/journald.conf
  - /usr/lib/systemd/journald.conf
  - /etc/systemd/journald.conf.d/*
  - /run/systemd/journald.conf.d/*
  - /usr/local/lib/systemd/journald.conf.d/*
  - /usr/lib/systemd/journald.conf.d/*

vars:
  # `journald`, or `journald@NAMESPACE`.
  stem:
    - { value: $unit, match: '^systemd-(.+)\.service$' }
  # Only folders that exist are watched, since much else comes and goes beside them.
  etc: [{ existing: [/etc/systemd/$stem.conf.d] }]
  run: [{ existing: [/run/systemd/$stem.conf.d] }]
  local: [{ existing: [/usr/local/lib/systemd/$stem.conf.d] }]
  vendor: [{ existing: [/usr/lib/systemd/$stem.conf.d] }]

files:
  - /etc/systemd/$stem.conf
  - /usr/lib/systemd/$stem.conf
  - $etc/*.conf
  - $run/*.conf
  - $local/*.conf
  - $vendor/*.conf
files-optional: true
dialect: ini

security:
  medium: [Storage, Seal, Audit, ForwardToSyslog, ForwardToSocket]
