# For `promtool test rules`.
rule_files: [../../docs/examples/confgap.rules.yml]
tests:
  - interval: 1m
    input_series:
      - series: confgap_finding{host="web1",service="sshd",state="stale",severity="high",effect="fails"}
        values: 1x240
      - series: confgap_finding{host="web2",service="sshd",state="stale",severity="high",effect="fails"}
        values: 1x240
      - series: confgap_finding{host="web3",service="sshd",state="stale",severity="high",effect="waived"}
        values: 1x240
      - { series: 'confgap_host_checked{host="web1"}', values: 1x240 }
      - { series: 'confgap_host_checked{host="db1"}', values: 0x240 }
      - { series: confgap_last_scan_timestamp_seconds, values: 0x240 }
    alert_rule_test:
      - eval_time: 20m
        alertname: ConfgapFinding
        exp_alerts:
          - exp_labels: { service: sshd, state: stale, severity: high }
            exp_annotations: { summary: sshd is stale on 2 hosts }
      - { eval_time: 2h, alertname: ConfgapNotScanning, exp_alerts: [] }
      - eval_time: 4h
        alertname: ConfgapNotScanning
        exp_alerts:
          - exp_labels: { severity: medium }
            exp_annotations: { summary: No scan has run for three hours }
      - eval_time: 4h
        alertname: ConfgapHostsNotChecked
        exp_alerts:
          - exp_labels: { severity: low }
            exp_annotations: { summary: 1 hosts could not be fully checked }
