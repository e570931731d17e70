name: resolved
description: systemd's DNS resolver

unit: [systemd-resolved.service]
process:
  name: systemd-resolve
  executable: systemd-resolved
usual-paths:
  - /usr/lib/systemd/systemd-resolved
  - /etc/systemd/resolved.conf
  - /run/systemd/resolved.conf
  - /usr/lib/systemd/resolved.conf
  - /etc/systemd/resolved.conf.d/*
  - /run/systemd/resolved.conf.d/*
  - /usr/local/lib/systemd/resolved.conf.d/*
  - /usr/lib/systemd/resolved.conf.d/*

vars:
  # systemd ships some of these files everywhere, and a plain path would count as `installed`.
  stem: [{ value: resolved }]
  # Only folders that exist are watched, since much else comes and goes beside them.
  etc: [{ existing: [/etc/systemd/resolved.conf.d] }]
  run: [{ existing: [/run/systemd/resolved.conf.d] }]
  local: [{ existing: [/usr/local/lib/systemd/resolved.conf.d] }]
  vendor: [{ existing: [/usr/lib/systemd/resolved.conf.d] }]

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

security:
  medium: [DNS, FallbackDNS, DNSSEC, DNSOverTLS, LLMNR, MulticastDNS, DNSStubListener*]
