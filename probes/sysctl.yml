name: sysctl
description: The winning value of each kernel variable, against /proc/sys

kernel: true
# In the order of precedence.
files:
  - /etc/sysctl.d/*.conf
  - /run/sysctl.d/*.conf
  - /usr/local/lib/sysctl.d/*.conf
  - /usr/lib/sysctl.d/*.conf
  - /lib/sysctl.d/*.conf
  - /etc/sysctl.conf
files-optional: true
dialect: sysctl

live:
  kernel-variables:
    applied-by: systemd-sysctl.service
    last: /etc/sysctl.conf
    ignore:
      - "*.flush"
      - "*.stable_secret"
      - vm.drop_caches
      - vm.compact_memory
      - vm.stat_refresh
      # The kernel lowers it when sampling takes too long.
      - kernel.perf_event_max_sample_rate
    # Crash handlers set these when they start.
    yielding: [kernel.core_pattern, kernel.core_pipe_limit, fs.suid_dumpable]

apply:
  fix: when-named
  command: sysctl --system

security:
  high:
    - kernel.randomize_va_space
    - kernel.unprivileged_*
    - kernel.apparmor_restrict_*
    - kernel.modules_disabled
    - kernel.yama.*
    - fs.protected_*
    - fs.suid_dumpable
    - user.max_user_namespaces
    - vm.mmap_min_addr
  medium:
    - kernel.*_restrict
    - kernel.*_disabled
    - kernel.perf_event_paranoid
    - kernel.sysrq
    - net.core.bpf_jit_harden
    - net.*forward*
    - net.*_redirects
    - net.*.accept_*
    - net.*.rp_filter
    - net.*.route_localnet
    - net.*.log_martians
    - net.ipv4.icmp_*ignore*
    - net.ipv4.tcp_syncookies
secrets: ["*_key", "*_secret"]
