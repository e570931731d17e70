- hosts: web
  tasks:
    - ansible.builtin.command: render
      notify: [Restart it, Reload app]
  handlers:
    - name: Restart it
      ansible.builtin.service: {name: app, state: restarted}
    - name: Restart it
      ansible.builtin.service: {name: proxy, state: restarted}
    - name: Reload app
      ansible.builtin.service: {name: app, state: reloaded}
    - name: Reload app
      ansible.builtin.systemd: name=app state=reloaded
