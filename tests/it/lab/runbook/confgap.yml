history: history.db
fix:
  pools:
    web:
      health:
        url: http://{{ ansible_host }}:8080/
      serving:
        run: lbctl show stat | grep -q '^web,{{ inventory_hostname }},.*,UP[, ]'
        delegate_to: lb
      drain:
        run: lbctl set server web/{{ inventory_hostname }} state drain
        delegate_to: lb
      enable:
        run: lbctl set server web/{{ inventory_hostname }} state ready
        delegate_to: lb
      drain_wait: 200ms
      retries: 3
      delay: 500ms
