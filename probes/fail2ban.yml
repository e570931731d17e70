name: fail2ban
description: Fail2ban's running jails, and the filters and actions that they use

unit: fail2ban.service
process:
  name: [fail2ban-server, f2b/server]
  executable: [python*, platform-python*]
installed: [/etc/fail2ban/jail.conf]

vars:
  folder:
    - flag: -c
    - value: /etc/fail2ban

# The dump adds the filters and actions that the enabled jails use.
files:
  - $folder/*.conf
  - $folder/*.local
  - $folder/fail2ban.d/*.conf
  - $folder/fail2ban.d/*.local
  - $folder/jail.d/*.conf
  - $folder/jail.d/*.local
  - $folder/filter.d/*.local
  - $folder/action.d/*.local

dump:
  command: [fail2ban-client, -vvv, -d]
  keep-flags: [-c]
  always: true
  names-file: 'Reading file: (/.+\.conf)$'

log:
  file:
    setting: logtarget
    paths: [/var/log/fail2ban.log]
    containing: ["Reload finished", "Command ['reload'"]
    time-format: "%Y-%m-%d %H:%M:%S,%3f"
  loaded: '(?:\[(?P<pid>\d+)\]: )?INFO +(?P<text>Reload finished)'
  refused: '(?:\[(?P<pid>\d+)\]: )?ERROR +Command \[.reload.*(?P<text>has failed\..*)'

live:
  values:
    - running:
        # One interactive client answers all questions, each after a prompt.
        command:
          - sh
          - -c
          - |
            STATUS=$(fail2ban-client -c "$1" status) || { echo "$STATUS"; exit 1; }
            JAILS=$(echo "$STATUS" | sed -n 's/.*Jail list://p' | tr , ' ')
            for JAIL in $JAILS; do echo "$JAIL start yes"; done
            ASK=$(for JAIL in $JAILS; do
              printf "get $JAIL %s\n" maxretry findtime bantime actions ignoreip
            done)
            printf '%s\nexit\n' "$ASK" | fail2ban-client -c "$1" -i | ASK=$ASK awk '
              BEGIN { count = split(ENVIRON["ASK"], asked, "\n") }
              sub(/^fail2ban> /, "") { split(asked[++n], word, " ") }
              n < 1 || n > count || /^(No|The|These) / { next }
              { sub(/^[|`]- /, ""); sub(/^actions/, "addaction", word[3]); sub(/^ignoreip/, "addignoreip", word[3]) }
              { print word[2], word[3], $0 }'
          - sh
          - $folder
        match: ['^(?P<section>\S+) (?P<key>[a-z]+) (?P<value>.+)']
      declared:
        command: [fail2ban-client, -c, $folder, -d]
        match:
          - ^\['(?P<key>start)', '(?P<section>[^']+)'\]
          - ^\['set', '(?P<section>[^']+)', '(?P<key>addaction)', '(?P<value>[^']+)'
          - ^\['set', '(?P<section>[^']+)', '(?P<key>maxretry|findtime|bantime|addignoreip)', (?P<value>.*)\]
      required: ["*.start", "*.addaction", "*.addignoreip"]
      durations: ["*.findtime", "*.bantime"]
      sets: ["*.addaction", "*.addignoreip"]
      # A reload drops a jail's old action and does not add the new one.
      needs-restart: "*.addaction"
      mutable: true

apply:
  reload: true
  command: fail2ban-client reload

security:
  high: [enabled, ignoreip, banaction, action, "*.start", "*.addaction", "*.addignoreip"]
  medium: ["*maxretry", "*findtime", "*bantime", failregex, ignoreregex, logpath, port]
