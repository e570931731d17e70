- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: app changed
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app (SysV)
      raw: "{{ do }} restart app"
      listen: app changed
      when: odd
    - name: Restart app (systemd)
      raw: "{{ do }} restart app"
      listen: app changed
      when: not odd
