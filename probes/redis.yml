name: redis
description: Redis's and Valkey's running settings and users against their files

unit: [redis.service, redis-server.service, redis-server@*.service, redis@*.service, valkey.service, valkey-server.service, valkey-server@*.service]
process:
  name: [redis-server, valkey-server]
  # Debian's server is a link to the other program.
  executable: [redis-server, valkey-server, redis-check-rdb, valkey-check-rdb]
  except: '\[sentinel\]| --sentinel\b|^(redis|valkey)-(rdb|aof)-'
installed: [/etc/redis/redis.conf, /etc/redis.conf, /etc/valkey/valkey.conf]
usual-paths: [/etc/redis/*, /usr/bin/redis-check-rdb]

# The server overwrites its arguments with its address.
vars:
  flavor:
    - { value: $exe, match: '/(valkey)-[^/]*$' }
    - value: redis
  port:
    - { value: $title, match: '^\S+ \S+:(\d+)' }
  root:
    - { value: $title, match: '^\S+ (/\S+)' }
    - { value: $unit_command, match: '^\S+-server (/\S+)' }
    - { output: [redis-cli, -p, $port, info, server], match: 'config_file:(/[^\r\n]+)' }
    - { output: [valkey-cli, -p, $port, info, server], match: 'config_file:(/[^\r\n]+)' }
    - existing: [/etc/$flavor/$port.conf, /etc/$flavor/$flavor.conf, /etc/$flavor.conf, /usr/local/etc/$flavor/$flavor.conf]
    - value: /etc/$flavor/$flavor.conf

files: $root
dialect: redis
adds-up: [user, rename-command, loadmodule]
includes-relative-to: $cwd
references:
  settings: [aclfile, tls-cert-file, tls-key-file, tls-ca-cert-file, tls-client-cert-file, tls-client-key-file, tls-dh-params-file]

apply:
  stateful: true
  reload: false

security:
  high: [requirepass, user, aclfile, bind, protected-mode, rename-command, enable-*, tls-auth-clients, tls-ca-cert-*]
  medium: [port, tls-*, unixsocket*, masterauth, masteruser, loadmodule]
secrets: [user, rename-command]

live:
  certificates:
    setting: tls-cert-file
    key: tls-key-file
    port: tls-port
    set-at-runtime: true
  redis-config:
    clients: [redis-cli, valkey-cli]
    # These matter only while it starts.
    ignore: [daemonize, supervised]
    defaults-for: [redis-6.0.*, redis-6.2.*, redis-7.0.*, redis-8.0.*, redis-8.8.*, valkey-8.1.*, valkey-9.1.*]
    defaults-by-version:
      # Before 6.2, a server with a config file saves only if that file says so.
      redis-[2-5].*: { save: "" }
      redis-6.0.*: { save: "" }
      redis-6.*: { acl-pubsub-default: allchannels, repl-diskless-sync: no }
      redis-[6-8].*:
        active-defrag-cycle-max: 25
        active-defrag-cycle-min: 1
        hide-user-data-from-log: no
        lazyfree-lazy-eviction: no
        lazyfree-lazy-expire: no
        lazyfree-lazy-server-del: no
        lazyfree-lazy-user-del: no
        lazyfree-lazy-user-flush: no
        repl-backlog-size: 1048576
        replica-lazy-flush: no
      valkey-[89].*:
        hide-user-data-from-log: yes
        lazyfree-lazy-eviction: yes
        lazyfree-lazy-expire: yes
        lazyfree-lazy-server-del: yes
        lazyfree-lazy-user-del: yes
        lazyfree-lazy-user-flush: yes
        repl-backlog-size: 10485760
        replica-lazy-flush: yes
      "*-[7-9].*":
        acl-pubsub-default: resetchannels
        active-defrag-cycle-max: 25
        active-defrag-cycle-min: 1
        repl-diskless-sync: yes
    defaults:
      acl-pubsub-default: resetchannels|allchannels
      aclfile: ""
      acllog-max-len: 128
      active-defrag-cycle-max: 25|75
      active-defrag-cycle-min: 1|5
      active-defrag-cycle-us: 500
      active-defrag-ignore-bytes: 104857600
      active-defrag-max-scan-fields: 1000
      active-defrag-threshold-lower: 10
      active-defrag-threshold-upper: 100
      active-expire-effort: 1
      activedefrag: no
      activerehashing: yes
      always-show-logo: no
      aof-disable-auto-gc: no
      aof-load-corrupt-tail-max-size: 0
      aof-load-truncated: yes
      aof-rewrite-cpulist: ""
      aof-rewrite-incremental-fsync: yes
      aof-timestamp-enabled: no
      aof-use-rdb-preamble: yes
      appenddirname: appendonlydir
      appendfilename: appendonly.aof
      appendfsync: everysec
      appendonly: no
      array-slice-size: 4096
      array-sparse-kmax: 10
      array-sparse-kmin: 5
      auto-aof-rewrite-min-size: 67108864
      auto-aof-rewrite-percentage: 100
      availability-zone: ""
      bgsave-cpulist: ""
      bind: "* -::*|"
      bind-source-addr: ""
      bio-cpulist: ""
      busy-reply-threshold: 5000
      client-output-buffer-limit: normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60
      client-query-buffer-limit: 1073741824
      cluster-allow-pubsubshard-when-down: yes
      cluster-allow-reads-when-down: no
      cluster-allow-replica-migration: yes
      cluster-announce-bus-port: 0
      cluster-announce-client-ipv4: ""
      cluster-announce-client-ipv6: ""
      cluster-announce-client-port: 0
      cluster-announce-client-tls-port: 0
      cluster-announce-hostname: ""
      cluster-announce-human-nodename: ""
      cluster-announce-ip: ""
      cluster-announce-port: 0
      cluster-announce-tls-port: 0
      cluster-blacklist-ttl: 60
      cluster-compatibility-sample-ratio: 0
      cluster-config-file: nodes.conf
      cluster-config-save-behavior: sync
      cluster-databases: 1
      cluster-enabled: no
      cluster-link-sendbuf-limit: 0
      cluster-manual-failover-timeout: 5000
      cluster-migration-barrier: 1
      cluster-node-timeout: 15000
      cluster-port: 0
      cluster-preferred-endpoint-type: ip
      cluster-replica-no-failover: no
      cluster-replica-validity-factor: 10
      cluster-require-full-coverage: yes
      cluster-slot-migration-handoff-max-lag-bytes: 1048576
      cluster-slot-migration-log-max-len: 1000
      cluster-slot-migration-write-pause-timeout: 10000
      cluster-slot-stats-enabled: no
      commandlog-large-reply-max-len: 128
      commandlog-large-request-max-len: 128
      commandlog-reply-larger-than: 1048576
      commandlog-request-larger-than: 1048576
      crash-log-enabled: yes
      crash-memcheck-enabled: yes
      databases: 16
      dbfilename: dump.rdb
      dir: "?"
      disable-thp: yes
      dual-channel-replication-enabled: no
      dynamic-hz: yes
      enable-debug-command: no
      enable-module-command: no
      enable-protected-configs: no
      extended-redis-compatibility: no
      gopher-enabled: no
      hash-max-listpack-entries: 512
      hash-max-listpack-value: 64
      hash-seed: ""
      hide-user-data-from-log: no|yes
      hll-sparse-max-bytes: 3000
      hz: 10
      ignore-warnings: "|ARM64-COW-BUG"
      import-mode: no
      io-threads: 1
      io-threads-do-reads: no
      jemalloc-bg-thread: yes
      key-load-delay: 0
      key-memory-histograms: no
      latency-monitor-threshold: 0
      latency-tracking: yes
      latency-tracking-info-percentiles: 50 99 99.9
      lazyfree-lazy-eviction: no|yes
      lazyfree-lazy-expire: no|yes
      lazyfree-lazy-server-del: no|yes
      lazyfree-lazy-user-del: no|yes
      lazyfree-lazy-user-flush: no|yes
      lfu-decay-time: 1
      lfu-log-factor: 10
      list-compress-depth: 0
      list-max-listpack-size: "-2"
      locale-collate: ""
      log-format: legacy
      log-timestamp-format: legacy
      logfile: ""
      loglevel: notice
      lookahead: 16
      lua-replicate-commands: yes
      masterauth: ""
      masteruser: ""
      max-new-connections-per-cycle: 10
      max-new-tls-connections-per-cycle: 1
      maxclients: 10000
      maxmemory: 0
      maxmemory-clients: 0
      maxmemory-eviction-tenacity: 10
      maxmemory-policy: noeviction
      maxmemory-samples: 5
      min-replicas-max-lag: 10
      min-replicas-to-write: 0
      mptcp: no
      no-appendfsync-on-rewrite: no
      notify-keyspace-events: ""
      oom-score-adj: no
      oom-score-adj-values: 0 200 800
      pidfile: "|/var/run/redis.pid|/var/run/valkey.pid"
      port: 6379
      prefetch-batch-max-size: 16
      proc-title-template: "{title} {listen-addr} {server-mode}"
      propagation-error-behavior: ignore
      protected-mode: yes
      proto-max-bulk-len: 536870912
      rdb-del-sync-files: no
      rdb-key-save-delay: 0
      rdb-save-incremental-fsync: yes
      rdb-version-check: strict
      rdbchecksum: yes
      rdbcompression: yes
      rdma-bind: ""
      rdma-completion-vector: "-1"
      rdma-port: 0
      rdma-rx-size: 1048576
      repl-backlog-size: 1048576|10485760
      repl-backlog-ttl: 3600
      repl-disable-tcp-nodelay: no
      repl-diskless-load: disabled
      repl-diskless-sync: yes|no
      repl-diskless-sync-delay: 5
      repl-diskless-sync-max-replicas: 0
      repl-mptcp: no
      repl-ping-replica-period: 10
      repl-timeout: 60
      replica-announce-ip: ""
      replica-announce-port: 0
      replica-announced: yes
      replica-full-sync-buffer-limit: 0
      replica-ignore-disk-write-errors: no
      replica-ignore-maxmemory: yes
      replica-lazy-flush: no|yes
      replica-priority: 100
      replica-read-only: yes
      replica-serve-stale-data: yes
      replicaof: ""
      requirepass: ""
      sanitize-dump-payload: no
      save: 3600 1 300 100 60 10000
      server-cpulist: ""
      set-max-intset-entries: 512
      set-max-listpack-entries: 128
      set-max-listpack-value: 64
      set-proc-title: yes
      shutdown-on-sigint: default
      shutdown-on-sigterm: default
      shutdown-timeout: 10
      slot-migration-max-failover-repl-bytes: 0
      slowlog-entry-max-argc: 32
      slowlog-entry-max-string-len: 128
      slowlog-log-slower-than: 10000
      slowlog-max-len: 128
      socket-mark-id: 0
      stop-writes-on-bgsave-error: yes
      stream-idmp-duration: 100
      stream-idmp-maxsize: 100
      stream-node-max-bytes: 4096
      stream-node-max-entries: 100
      syslog-enabled: no
      syslog-facility: local0
      syslog-ident: redis|valkey
      tcp-backlog: 511
      tcp-keepalive: 300
      timeout: 0
      tls-auth-clients: yes
      tls-auth-clients-user: off
      tls-auto-reload-interval: 0
      tls-ca-cert-dir: ""
      tls-ca-cert-file: ""
      tls-cert-file: ""
      tls-ciphers: ""
      tls-ciphersuites: ""
      tls-client-cert-file: ""
      tls-client-key-file: ""
      tls-client-key-file-pass: ""
      tls-cluster: no
      tls-dh-params-file: ""
      tls-key-file: ""
      tls-key-file-pass: ""
      tls-port: 0
      tls-prefer-server-ciphers: no
      tls-protocols: ""
      tls-replication: no
      tls-session-cache-size: 20480
      tls-session-cache-timeout: 300
      tls-session-caching: yes
      tracking-table-max-keys: 1000000
      unixsocket: ""
      unixsocketgroup: ""
      unixsocketperm: 0
      use-exit-on-panic: no
      vset-force-single-threaded-execution: no
      watchdog-period: 0
      zset-max-listpack-entries: 128
      zset-max-listpack-value: 64
