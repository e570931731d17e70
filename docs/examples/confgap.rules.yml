# Alerts on the output of `confgap scan --output prometheus=FILE`, for a scan that runs hourly.
groups:
  - name: confgap
    rules:
      # Waived findings, those within --grace and those under --fail-on have another effect.
      # One alert a service, since a failed rollout is one event however many hosts it hit.
      - alert: ConfgapFinding
        expr: count by (service, state, severity) (confgap_finding{effect="fails"})
        for: 15m
        annotations:
          summary: "{{ $labels.service }} is {{ $labels.state }} on {{ $value }} hosts"

      - alert: ConfgapHostsNotChecked
        expr: count(confgap_host_checked == 0)
        for: 3h
        labels:
          severity: low
        annotations:
          summary: "{{ $value }} hosts could not be fully checked"

      # Without scans, the other two stay silent.
      - alert: ConfgapNotScanning
        expr: >-
          time() - confgap_last_scan_timestamp_seconds > 3 * 3600
          or absent(confgap_last_scan_timestamp_seconds)
        for: 15m
        labels:
          severity: medium
        annotations:
          summary: No scan has run for three hours
