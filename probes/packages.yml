name: packages
description: For baselines, the packages that dpkg, rpm or apk has installed

state:
  item: package
  # One upgrade changes many.
  together: true
  # rpm can end well with a database that it could not open.
  never-empty: true
  lines:
    - command: [dpkg-query, -W, -f, '${binary:Package} ${Version} ${Status}\n']
      kept-in: [/var/lib/dpkg/status]
      match: '^(?P<name>\S+) (?P<version>\S*) (?:install ok installed|(?P<status>.+))$'
      except: ' (not-installed|config-files)$'
    - command: [rpm, -qa, --qf, '%{NAME} %|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}.%{ARCH}\n']
      kept-in:
        - /var/lib/rpm/rpmdb.sqlite
        - /var/lib/rpm/Packages
        - /var/lib/rpm/Packages.db
        - /usr/lib/sysimage/rpm/rpmdb.sqlite
        - /usr/lib/sysimage/rpm/Packages.db
      match: '^(?P<name>\S+) (?P<version>\S+)$'
    - command: [sed, -n, '/^P:/{N;s/\n/ /;p;}', /lib/apk/db/installed]
      kept-in: [/lib/apk/db/installed]
      match: '^P:(?P<name>\S+) V:(?P<version>\S+)$'
