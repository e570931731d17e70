name: chrony
description: chronyd, which reads its config only at start, and the time sources that it uses

unit: [chrony.service, chronyd.service, chronyd-restricted.service]
process:
  name: chronyd
  # It sets or prints the time once, or prints its config.
  except: ' -[qQp]\b'
installed: [/etc/chrony.conf, /etc/chrony]

vars:
  root:
    - flag: -f
    - existing: [/etc/chrony/chrony.conf, /etc/chrony.conf]

files: $root
folder-files: "*.conf"
includes-relative-to: /
includes:
  - '(?i)^(?:include|confdir)\s+(\S+)'
  - '(?i)^confdir(?:\s+\S+){1}\s+(\S+)'
  - '(?i)^confdir(?:\s+\S+){2}\s+(\S+)'
  - '(?i)^confdir(?:\s+\S+){3}\s+(\S+)'
references:
  settings: [keyfile, ntsservercert, ntsserverkey]

dump:
  command: [$exe, -p]
  keep-flags: [-f]

# `chronyc reload sources` loads the files of `sourcedir` and leaves no trace, so they are judged
# by the sources in use. Over UDP chronyc makes no socket file.
live:
  values:
    - running:
        # The measurements are cut off, so that a repeat scan gets the same answer.
        command:
          - sh
          - -c
          - |
            sources=$(chronyc -h 127.0.0.1 -c -N sources -a) || { failed=$$?; printf '%s\n' "$$sources"; exit "$$failed"; }
            printf '%s' "$$sources" | sed 's/^\(.\),.,\([^,]*\),.*/\1,?,\2,/'
        match: ['^[=^],.,(?P<key>[^,]+),']
        # Reference clocks
        other-lines: '^#,'
      declared:
        command:
          - sh
          - -c
          - |
            config=$(chronyd -p -f "$1") || exit
            printf '%s\n' "$$config"
            for folder in $(printf '%s\n' "$$config" | sed -n 's/^sourcedir //p'); do
              for file in "$$folder"/*.sources; do [ ! -e "$$file" ] || { cat "$$file" && echo; } || exit; done
            done
          - "-"
          - $root
        match: ['(?i)^\s*(?:server|pool|peer)\s+(?P<key>\S+)']
      required: "*"
      optional: true

apply:
  reload: false

security:
  medium: [allow, deny, cmdallow, cmddeny, "bind*", keyfile, "nts*", authselectmode, user]
