name: groups
description: For baselines, the local groups and their members

state:
  item: group
  severity: medium
  files:
    - paths: [/etc/group, /etc/gshadow]
      syntax: access
  lines:
    - file: /etc/group
      match: '^\s*(?P<name>[^#:][^:]*):(?:x|(?P<password>[^:]*)):(?P<gid>[^:]*):?(?P<members>.+)?'
      secrets: [password]
      lists: [members]
    - file: /etc/gshadow
      match: '^\s*(?P<name>[^#:][^:]*):(?:[!*x]*|(?P<password>[^:]*)):(?P<administrators>[^:]+)?:'
      secrets: [password]
      lists: [administrators]
