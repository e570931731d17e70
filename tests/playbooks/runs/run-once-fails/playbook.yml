- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Migrate
      raw: exit 1
      run_once: true
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
