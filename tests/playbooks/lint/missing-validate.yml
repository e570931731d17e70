- hosts: web
  tasks:
    - name: Unchecked
      ansible.builtin.template: {src: sshd_config.j2, dest: /etc/ssh/sshd_config}
      notify: Reload sshd
    - name: Checked
      ansible.builtin.lineinfile:
        path: /etc/ssh/sshd_config
        line: UseDNS no
        validate: sshd -t -f %s
      notify: Reload sshd
    - name: Checked by a handler
      ansible.builtin.copy: {src: site.conf, dest: /etc/nginx/conf.d/site.conf}
      notify: Check nginx
  handlers:
    - name: Reload sshd
      ansible.builtin.service: {name: ssh, state: reloaded}
    - name: Check nginx
      ansible.builtin.command: nginx -t
