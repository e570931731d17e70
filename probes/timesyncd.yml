name: timesyncd
description: systemd's NTP client

unit: [systemd-timesyncd.service]
process:
  name: systemd-timesyn
  executable: systemd-timesyncd
usual-paths:
  - /usr/lib/systemd/systemd-timesyncd
  - /etc/systemd/timesyncd.conf
  - /run/systemd/timesyncd.conf
  - /usr/lib/systemd/timesyncd.conf
  - /etc/systemd/timesyncd.conf.d/*
  - /run/systemd/timesyncd.conf.d/*
  - /usr/local/lib/systemd/timesyncd.conf.d/*
  - /usr/lib/systemd/timesyncd.conf.d/*

vars:
  # systemd ships some of these files everywhere, and a plain path would count as `installed`.
  stem: [{ value: timesyncd }]
  # Only folders that exist are watched, since much else comes and goes beside them.
  etc: [{ existing: [/etc/systemd/timesyncd.conf.d] }]
  run: [{ existing: [/run/systemd/timesyncd.conf.d] }]
  local: [{ existing: [/usr/local/lib/systemd/timesyncd.conf.d] }]
  vendor: [{ existing: [/usr/lib/systemd/timesyncd.conf.d] }]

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

security:
  medium: [NTP, FallbackNTP]
