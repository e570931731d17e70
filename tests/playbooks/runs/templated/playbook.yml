- name: Configure
  hosts: web
  gather_facts: false
  vars: {service: app}
  tasks:
    - name: "Write {{ service }} config"
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: "Restart {{ service }}"
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: "Restart {{ service }}"
      raw: "{{ do }} restart app"
