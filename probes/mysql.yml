name: mysql
description: MySQL's and MariaDB's global variables against their option files

unit: [mariadb.service, mariadb@*.service, mysql.service, mysql@*.service, mysqld.service, mysqld@*.service]
process:
  name: [mariadbd, mysqld]
  except: ' --(help|bootstrap|initialize|print-defaults|validate-config|wsrep[-_]recover)\b'
installed: [/var/lib/mysql]

# --defaults-file takes the place of both usual files.
vars:
  first:
    - flag: --defaults-file
    - value: /etc/my.cnf
  second:
    - flag: --defaults-file
    - value: /etc/mysql/my.cnf
  extra:
    - flag: --defaults-extra-file

files: [$first, $second, $extra]
dialect: mysql
references:
  settings: [ssl_cert, ssl_key, ssl_ca, ssl_crl]
  except: '^[^/]'

live:
  mysql-variables:
    clients: [mariadb, mysql]
    # An option that shows in no variable, and variables that hold state.
    ignore: [user, gtid_*_pos, gtid_binlog_state, gtid_purged, gtid_executed, sql_slave_skip_counter, "*_now", innodb_buffer_pool_load_abort, wsrep_start_position, wsrep_provider_options]

apply:
  stateful: true
  reload: false

security:
  high: [bind_address, skip_grant_tables, skip_networking, require_secure_transport, local_infile, secure_file_priv, ssl_ca, ssl_crl, tls_version]
  medium: [ssl_*, port, read_only, super_read_only, server_audit_*, "*password*", plugin_load*]
secrets: ["*filekey", "*_pwd", "*_auth", init_connect]
