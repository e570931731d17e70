- hosts: web
  tasks:
    - name: Render the config
      ansible.builtin.shell: render > /srv/app/app.conf
      changed_when: false
      notify: Restart app
    - name: A real test
      ansible.builtin.command: render
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - notify: Restart app
      block:
        - name: A check in a block that notifies
          ansible.builtin.command: df
          changed_when: false
  handlers:
    - name: Restart app
      ansible.builtin.service: {name: app, state: restarted}
