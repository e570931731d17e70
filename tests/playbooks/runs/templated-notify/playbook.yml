- name: Configure
  hosts: web
  gather_facts: false
  vars: {wanted: Restart app}
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: "{{ wanted }}"
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
    - name: Restart proxy
      raw: "{{ do }} restart proxy"
