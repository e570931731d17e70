name: prometheus
description: The Prometheus server's config and rule files, against its own account of its last load

unit: [prometheus.service, prometheus@*.service, prometheus2.service]
process:
  # Debian's exporters are named prometheus-*.
  name: prometheus
installed: [/etc/prometheus/prometheus.yml]

vars:
  root:
    - flag: --config.file
    - existing: [$cwd/prometheus.yml, /etc/prometheus/prometheus.yml]
  prefix:
    - { flag: --web.route-prefix, match: '^(.*?)/*$' }
    - { flag: --web.external-url, match: '://[^/]*(.*?)/*$' }
    - value: ""

# Target files, TLS files and the web config are read again as they change, so they do not count.
files: $root
dialect: prometheus

dump:
  command: [promtool, check, config, $root]

log:
  loaded: msg="Completed loading of configuration file"
  refused: '(?P<text>msg="Error reloading config".*)'

live:
  load-report:
    from: { http: $prefix/metrics }
    loaded-at: prometheus_config_last_reload_success_timestamp_seconds
    succeeded: prometheus_config_last_reload_successful
  values:
    - running: { http: $prefix/api/v1/status/config, format: json, within: data.yaml }
      declared: { file: $root, format: yaml }
      only:
        - global.*_interval
        - global.scrape_timeout
        - scrape_configs.*.job_name
        - scrape_configs.*.scrape_interval
        - scrape_configs.*.scrape_timeout
        - scrape_configs.*.metrics_path
        - scrape_configs.*.static_configs.*.targets
      # A job's own labels and parameters may have any name.
      ignore: ["*.labels.*", "*.params.*"]
      required: ["*.job_name", "*.targets"]
      durations: ["*_interval", "*_timeout"]
      sets: "*.targets"
      optional: true

apply:
  reload: true
  signal: HUP

security:
  medium: ["*tls_config*", "*basic_auth*", "*authorization*", "*.scheme", remote_write.*]
secrets: [headers, http_headers, params, proxy_connect_header]
