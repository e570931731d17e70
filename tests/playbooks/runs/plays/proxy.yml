- hosts: web
  gather_facts: false
  tasks:
    - name: Write proxy config
      raw: "{{ do }} write proxy"
      register: out
      changed_when: out.stdout != ""
      notify: Restart proxy
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart proxy
      raw: "{{ do }} restart proxy"
