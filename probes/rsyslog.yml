name: rsyslog
description: rsyslog, which reads its config only at start

unit: [rsyslog.service]
process:
  name: rsyslogd
  # A config test.
  except: ' -N ?\d'
installed: [/etc/rsyslog.conf, /etc/rsyslog.d]
usual-paths: [/etc/rsyslog.d/*, /etc/localtime, /usr/share/zoneinfo/Etc/UTC]

vars:
  root:
    - flag: -f
    - value: /etc/rsyslog.conf

files: $root
includes-relative-to: /
includes:
  - '(?i)^\$IncludeConfig\s+([^\s#]+)'
  - '(?i)^include\s*\(.*?\bfile\s*=\s*"([^"]+)"'
  # The same, with a line for each parameter. Actions have a `file` too, so the name must tell.
  - '(?i)^file\s*=\s*"([^"]+\.conf)"'

time-zone: true
# A forwarding action keeps its target's address until it has to reconnect.
resolves:
  match: ['(?:^|\s)@@?(?:\([^)]*\))?([\w.-]+)', '(?i)\btarget\s*=\s*"([\w.-]+)"']

dump:
  command: [$exe, -N1]
  keep-flags: [-f]
  writes: true

# HUP, which some units send as their reload, only reopens the logs.
apply:
  reload: false

security:
  medium: ["auth*", "$AllowedSender", "*StreamDriver*", "$FileCreateMode", "$PrivDrop*"]
secrets: [pwd, "*.pwd"]
