- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      include_tasks: restart.yml
