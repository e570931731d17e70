- name: Web servers
  hosts: web
  gather_facts: false
  tasks:
    - name: Write the site
      ansible.builtin.copy:
        dest: /etc/nginx/conf.d/site.conf
        content: |
          server { listen 8080; return 200 '{{ release }}'; }
      notify: Reload nginx

    - name: Write the headers
      ansible.builtin.copy:
        dest: /etc/nginx/conf.d/headers.conf
        content: |
          add_header X-Frame-Options DENY;
      when: headers | default(false)

    - name: Check the release folder
      ansible.builtin.command: test -d /srv/releases
      changed_when: false

  handlers:
    - name: Reload nginx
      ansible.builtin.command: /usr/local/sbin/reload-nginx
