name: haproxy
description: HAProxy, with its config folders, certificates, lists and maps

unit: [haproxy.service, haproxy@*.service]
process:
  name: haproxy
  # A config test.
  except: ' -c( |$)'
  replaces: ' -s[ft]((?: \d+)+)'
  own-variables: HAPROXY_*
  own-arguments: ' -sf( \d+)*| -x \S+'
installed: [/etc/haproxy]

vars:
  folder:
    - flag: -C
    - value: $cwd
    - value: /

file-flags: [-f, --]
folder-files: "*.cfg"
relative-to: $folder
includes-relative-to: $folder
dialect: haproxy
references:
  patterns:
    - match: ' crt (\S+)'
      within: '^(bind|server|default-server|server-template|load|ssl-f-use) '
      name: crt
      relative-to: crt-base
      folder: "*"
      beside: [.key, .issuer, .sctl, .rsa, .ecdsa]
    - match: ' crt-list (\S+)'
      within: '^bind '
      name: crt
      relative-to: crt-base
      lists: { match: '^\s*([^#@\s]\S*)' }
      beside: [.key, .issuer, .sctl]
    - match: '^load .*\bkey (\S+)'
      relative-to: key-base
    - match: ' (?:ca-file|ca-verify-file|ca-sign-file|crl-file) (\S+)'
      name: ca-file
      relative-to: ca-base
    # Lists of patterns, and maps.
    - match: ' -f (\S+)'
      name: acl
    - match: '\bmap(?:_\w+)?\(([^,)]+)'
      name: map
    - match: '^errorfile \d+ (\S+)'
    - match: '^(?:lua-load|lua-load-per-thread|ssl-dh-param-file) (\S+)'
    - match: ' (?:file|lf-file|errorfile) (\S+)'
      within: '^http-(request|response|error) '
    - match: '^filter spoe .*\bconfig (\S+)'
  # Stores and maps that are no files, and OCSP answers, which are renewed at run time.
  except: '^(@|virt@|opt@)|\.ocsp$'

# It runs the Lua files that the config names.
dump:
  command: [$exe, -c]
  keep-flags: [-f, -C, -L]
  keep-switches: [-W, -Ws]
  needs-root: true
  writes: true

# Old workers linger under the same title, and a worker that dies is not replaced. systemd reports
# a reload as done even when it could not bind.
loaded:
  newest-child: { title: '^\S*haproxy ' }

log:
  refused: '^\[ALERT\] +\((?P<pid>\d+)\) : (?P<text>.*cannot (?:bind|listen).*|config : parsing .*)'

live:
  listeners:
    setting: bind
    except: '^(/|unix@|abnsz?@|quic[46]@|udp)\S*( |$)'
    unless: '^(disabled|peers |stats socket [^/ ]*:\d|bind .* namespace )'
  certificates:
    setting: crt
    tls: '\sssl\b'
    except: '\s(accept-proxy|generate-certificates)\b'
    unless: [crt-store, acme]

apply:
  reload: true
  signal: USR2

security:
  high: [acl, http-request, tcp-request, user, group, userlist, ca-file, ssl-default-*]
  medium: [bind, crt, map, stats, http-response, ssl-*, chroot]
secrets: [setenv, presetenv]
