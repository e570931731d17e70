name: networkd
description: systemd's network manager, with its .network and .netdev files

unit: [systemd-networkd.service]
process:
  name: systemd-network
  executable: systemd-networkd
usual-paths:
  - /usr/lib/systemd/systemd-networkd
  - /etc/systemd/network/*
  - /run/systemd/network/*
  - /usr/local/lib/systemd/network/*
  - /usr/lib/systemd/network/*
  - /etc/systemd/networkd.conf
  - /run/systemd/networkd.conf
  - /usr/lib/systemd/networkd.conf
  - /etc/systemd/networkd.conf.d/*
  - /run/systemd/networkd.conf.d/*
  - /usr/local/lib/systemd/networkd.conf.d/*
  - /usr/lib/systemd/networkd.conf.d/*

vars:
  # systemd ships some of these files everywhere, and a plain path would count as `installed`.
  stem: [{ value: networkd }]
  # Only folders that exist are watched, since much else comes and goes beside them.
  etc: [{ existing: [/etc/systemd/networkd.conf.d] }]
  run: [{ existing: [/run/systemd/networkd.conf.d] }]
  local: [{ existing: [/usr/local/lib/systemd/networkd.conf.d] }]
  vendor: [{ existing: [/usr/lib/systemd/networkd.conf.d] }]
  etc_links: [{ existing: [/etc/systemd/network] }]
  run_links: [{ existing: [/run/systemd/network] }]
  local_links: [{ existing: [/usr/local/lib/systemd/network] }]
  vendor_links: [{ existing: [/usr/lib/systemd/network] }]

# udev reads the .link files in these folders.
files:
  - $etc_links/*.network
  - $etc_links/*.netdev
  - $etc_links/*.net*.d/*.conf
  - $run_links/*.network
  - $run_links/*.netdev
  - $run_links/*.net*.d/*.conf
  - $local_links/*.network
  - $local_links/*.netdev
  - $local_links/*.net*.d/*.conf
  - $vendor_links/*.network
  - $vendor_links/*.netdev
  - $vendor_links/*.net*.d/*.conf

startup-files:
  - /etc/systemd/$stem.conf
  - /run/systemd/$stem.conf
  - /usr/lib/systemd/$stem.conf
  - $etc/*.conf
  - $run/*.conf
  - $local/*.conf
  - $vendor/*.conf
files-optional: true
dialect: ini

# `networkctl reload` logs only the links that it changes. A link that appears gets a line too.
log:
  loaded: '^\S+: (?:Reconfiguring with (?P<changed>/\S+?)|Configuring with (?P<added>/\S+?))(?: \(dropins: .*)?\.?$'

apply:
  reload: true
  # A mistake in these files can cut the host off.
  fix: when-named

secrets: [PrivateKey, PresharedKey, Key]
