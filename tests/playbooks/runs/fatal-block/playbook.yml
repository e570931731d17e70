- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - block:
      - name: Check disk space
        raw: "{{ do }} check"
        changed_when: false
      always:
        - name: Tidy up
          debug: {msg: done}
      any_errors_fatal: true
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
