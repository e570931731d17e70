name: nginx
description: nginx and OpenResty, with their includes and certificates

unit: [nginx.service, nginx@*.service, openresty.service]
process:
  name: [nginx, nginx-*, openresty]
  title: '^nginx: master process (?P<args>.*)'
installed: [/etc/nginx]
usual-paths:
  - /etc/nginx/*
  - /etc/nginx/conf.d/*
  - /etc/nginx/sites-enabled/*
  - /etc/nginx/modules-enabled/*
  - /usr/share/nginx/*
  - /usr/share/nginx/modules-available/*
  - /var/log/nginx/error.log
  - /var/log/nginx/error.log.1

vars:
  prefix:
    - flag: -p
    - { output: [$exe, -V], match: '--prefix=(\S+)' }
    - { value: $exe, match: '^(/.+/nginx)/sbin/[^/]+$' }
    - existing: [/usr/share/nginx, /usr/local/nginx, /etc/nginx]
  root:
    - flag: -c
    - { output: [$exe, -V], match: '--conf-path=(\S+)' }
    - existing: [$prefix/conf/nginx.conf, /etc/nginx/nginx.conf]
  log:
    - flag: -e
    - { output: [$exe, -V], match: '--error-log-path=(\S+)' }
    - value: logs/error.log

files: $root
relative-to: $prefix
dialect: nginx
references:
  settings:
    - "*ssl_certificate"
    - "*ssl_certificate_key"
    - "*ssl_trusted_certificate"
    - "*ssl_crl"
    - "*ssl_password_file"
    - ssl_client_certificate
    - ssl_dhparam
    - ssl_session_ticket_key
    - ssl_stapling_file
    - geoip_country
    - geoip_city
    - geoip_org
    - xslt_stylesheet
  # A path with a variable is read at each handshake.
  except: '\$|^(data|engine|store):'

resolves:
  match:
    - '^(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass (?:\w+://)?([\w.-]+)(?::\d+)?(?:/|$)'
    - '^server ([\w.-]+)(?::\d+)?(?: |$)'
  # With a variable or `resolve`, nginx asks its `resolver` while it runs.
  except: '\$| resolve\b'
  defined: '^upstream (\S+)'

# -T creates the logs and cache folders that the config names.
dump:
  command: [$exe, -T]
  keep-flags: [-c, -p, -g, -e]
  writes: true
  names-file: '^# configuration file (/.+):$'

# systemd reports a reload as done once the signal is sent, so it counts only when the workers say nothing.
loaded:
  oldest-child: { title: '^nginx: worker process', except: is shutting down }
  unit-reload: true

log:
  file:
    setting: error_log
    paths: [$log]
    containing: ["[emerg]", "[alert]"]
    time-format: "%Y/%m/%d %H:%M:%S"
  refused: '^[\d/: ]*\[emerg\] (?P<pid>\d+)#\d+: (?P<text>.*)'
  needs-restart: while previously it (used|had)|had previously different
  child-died: '^[\d/: ]*\[alert\] (?P<pid>\d+)#\d+: (?P<text>worker process \d+ exited .*)'

live:
  listeners:
    setting: listen
    except: '^unix:|\s(udp|quic)\b'
    default-port: 80
    implicit-ports: [80, 8000]
  certificates:
    setting: ssl_certificate
    server-name: server_name
    tls: '\sssl\b'
    except: '\sproxy_protocol\b'
    unless: [ssl_certificate_by_lua*]

apply:
  reload: true
  signal: HUP

security:
  high: [allow, deny, satisfy, auth_*, ssl_verify_*, ssl_client_certificate, ssl_crl, ssl_protocols]
  medium: [ssl_*, "*_ssl_*", listen, limit_*, add_header, server_tokens, autoindex, internal, user]
secrets: [set, env, "*_set_header", "*_set_body", "*_param", secure_link_*]
