- hosts: web
  tasks:
    - name: Raise the file limit
      ansible.builtin.copy:
        src: limits.conf
        dest: /etc/systemd/system/nginx.service.d/limits.conf
      notify: Reload nginx
    - name: The same, with a restart
      ansible.builtin.copy:
        src: env.conf
        dest: /etc/systemd/system/nginx.service.d/env.conf
      notify: Restart nginx
    - name: A file that a reload loads
      ansible.builtin.copy: {src: site.conf, dest: /etc/nginx/conf.d/site.conf}
      notify: Reload nginx
  handlers:
    - name: Reload nginx
      ansible.builtin.systemd: {name: nginx, state: reloaded, daemon_reload: true}
    - name: Restart nginx
      ansible.builtin.systemd: {name: nginx, state: restarted, daemon_reload: true}
