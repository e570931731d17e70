- name: Configure
  hosts: web
  gather_facts: false
  pre_tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
  post_tasks:
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  tasks:
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Write proxy config
      raw: "{{ do }} write proxy"
      register: out
      changed_when: out.stdout != ""
      notify: Restart proxy
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
    - name: Restart proxy
      raw: "{{ do }} restart proxy"
