name: timers
description: For baselines, the enabled systemd timers, and the timer files under /etc

state:
  severity: medium
  files:
    - paths: [/etc/systemd/system/*.timer, /etc/systemd/system/*/*.timer, /etc/systemd/user/*/*.timer]
      syntax: link
    - paths: [/etc/systemd/system/*.timer, /etc/systemd/system/*.timer.d, /etc/systemd/user/*.timer]
      syntax: unit
