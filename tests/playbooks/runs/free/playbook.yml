- name: Configure
  hosts: web
  gather_facts: false
  strategy: free
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Write proxy config
      raw: "{{ do }} write proxy"
      register: out
      changed_when: out.stdout != ""
      notify: Restart proxy
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
    - name: Restart proxy
      raw: "{{ do }} restart proxy"
