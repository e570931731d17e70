ansible_port: 2222
