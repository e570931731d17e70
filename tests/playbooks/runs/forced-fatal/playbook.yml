- name: Configure
  hosts: web
  gather_facts: false
  force_handlers: true
  any_errors_fatal: true
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
