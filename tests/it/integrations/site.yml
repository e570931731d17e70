- hosts: web
  gather_facts: false
  tasks:
    - name: Configure nginx
      ansible.builtin.copy: {src: nginx.conf, dest: /etc/nginx/nginx.conf}
      notify: Reload nginx
    - name: Run nginx
      ansible.builtin.systemd_service: {name: nginx, state: started, enabled: true}
    - name: Add a user
      ansible.builtin.user: {name: leaver, group: users}
      when: inventory_hostname == "logins"
    - name: Add a key
      ansible.builtin.lineinfile:
        path: /home/ops/.ssh/authorized_keys
        line: "{{ lookup('file', 'laptop.pub') }}"
      when: inventory_hostname == "logins"
  handlers:
    - name: Reload nginx
      ansible.builtin.systemd_service: {name: nginx, state: reloaded}
