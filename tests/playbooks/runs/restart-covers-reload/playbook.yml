- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Reload app
    - name: Upgrade
      raw: "true"
      when: odd
      notify: Restart app
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
    - name: Reload app
      raw: "{{ do }} restart app"
      when: not odd
