# Runs only on hosts that set confgap_worker_enabled=true.
name: worker
description: A service whose config file is named on its command line
opt-in: true
unit: worker.service
vars:
  # A host can set it instead, as confgap_worker_config.
  config:
    - flag: --config
    - value: /etc/worker.conf
files: $config
apply:
  reload: false
security:
  high: [allow_*]
