name: users
description: For baselines, the local users, with a digest of each password hash

state:
  item: user
  severity: high
  lines:
    - file: /etc/passwd
      match: '^\s*(?P<name>[^#:][^:]*):(?:x|(?P<password>[^:]*)):(?P<uid>[^:]*):(?P<gid>[^:]*):(?P<comment>[^:]*):(?P<home>[^:]*):?(?P<shell>.*)'
      secrets: [password]
    # The day of the last change is left out: setting the same password again moves it.
    - file: /etc/shadow
      match: '^\s*(?P<name>[^#:][^:]*):(?P<password>[^:]*)(?::[^:]*:[^:]*:(?P<max_days>[^:]+)?:[^:]*:[^:]*:(?P<expires>[^:]+)?)?'
      secrets: [password]
