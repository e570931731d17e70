- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Validate
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Validate
      raw: "true"
      notify: Restart app
    - name: Restart app
      raw: "{{ do }} restart app"
      when: not odd
