- hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
- import_playbook: proxy.yml
