- hosts: web
  vars:
    sites: /etc/nginx/conf.d
  tasks:
    - name: Debian
      ansible.builtin.template: {src: debian.j2, dest: /srv/app/app.conf}
      notify: Restart app
    - name: The same file
      ansible.builtin.template: src=redhat.j2 dest=/srv/app/app.conf
    - name: A file that a probe knows
      ansible.builtin.copy:
        src: site.conf
        dest: "{{ sites }}/"
    - name: A file that no service reads
      ansible.builtin.copy: {content: hello, dest: /etc/motd}
    - name: Applied by a later task
      ansible.builtin.lineinfile: {path: /etc/ssh/sshd_config, line: UseDNS no}
    - ansible.builtin.service: {name: ssh, state: reloaded}
  handlers:
    - name: Restart app
      ansible.builtin.service: {name: app, state: restarted}
    - name: Reload nginx
      ansible.builtin.service: {name: nginx, state: reloaded}
