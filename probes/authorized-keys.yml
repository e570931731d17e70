name: authorized-keys
description: For baselines, the fingerprint and options of each key that sshd would accept

state:
  item: key
  severity: high
  authorized-keys:
    process: sshd
    config: [/etc/ssh/sshd_config, /usr/etc/ssh/sshd_config]
    default: [.ssh/authorized_keys, .ssh/authorized_keys2]
    users: /etc/passwd
    homes: [/home]
