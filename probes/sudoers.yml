name: sudoers
description: For baselines, the rules of sudo and doas

state:
  severity: high
  files:
    - paths: [/etc/sudoers, /etc/sudoers.d, /usr/etc/sudoers, /etc/doas.conf, /etc/doas.d]
      syntax: text
      includes: '^\s*[@#]include(?:dir)?\s+"?([^"]*[^"\s])'
