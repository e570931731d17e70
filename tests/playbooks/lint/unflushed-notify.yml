- hosts: web
  roles: [app]
  tasks:
    - name: Check the cluster
      ansible.builtin.uri: {url: "http://localhost/health"}
- hosts: forced
  force_handlers: true
  roles: [app]
  tasks:
    - ansible.builtin.command: migrate
- hosts: flushed
  tasks:
    - ansible.builtin.command: render
      notify: Reload app
    - ansible.builtin.command: df
      ignore_errors: true
    - ansible.builtin.meta: flush_handlers
    - ansible.builtin.command: migrate
  handlers:
    - name: Reload app
      ansible.builtin.service: {name: app, state: reloaded}
