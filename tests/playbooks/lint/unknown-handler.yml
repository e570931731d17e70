- hosts: web
  tasks:
    - name: A typo
      ansible.builtin.command: render
      notify: restart app
    - name: A block's name
      ansible.builtin.command: render
      notify:
        - app changed
        - Bounce everything
    - name: Names with variables
      ansible.builtin.command: render
      notify: ["Reload proxy", "{{ extra_handler }}"]
  handlers:
    - name: Restart app
      ansible.builtin.service: {name: app, state: restarted}
      listen: app changed
    - name: Bounce everything
      block:
        - name: Reload {{ service }}
          ansible.builtin.service: {name: "{{ service }}", state: reloaded}
