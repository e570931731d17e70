name: users
description: For baselines, the local users, with a digest of each password hash

state:
  item: user
  severity: high
  files:
    - paths: [/etc/passwd, /etc/shadow]
      syntax: access
  lines:
    - file: /etc/passwd
      match: '^\s*(?P<name>[^#:][^:]*):(?:x|(?P<password>[^:]*)):(?P<uid>[^:]*):(?P<gid>[^:]*):(?P<comment>[^:]*):(?P<home>[^:]*):?(?P<shell>.*)'
      secrets: [password]
    # The day of the last change is left out: setting the same password again moves it. But 0
    # there forces a change, and nothing turns aging off.
    - file: /etc/shadow
      match: '^\s*(?P<name>[^#:][^:]*):(?P<password>[^:]*)(?::(?:(?P<last_change>0?)|[^:]*):(?P<min_days>[^:]+)?:(?P<max_days>[^:]+)?:(?P<warn_days>[^:]+)?:(?P<inactive_days>[^:]+)?:(?P<expires>[^:]+)?)?'
      secrets: [password]
