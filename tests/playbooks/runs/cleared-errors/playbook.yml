- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - meta: clear_host_errors
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
- name: Report
  hosts: web
  gather_facts: false
  tasks:
    - name: Carry on
      debug: {msg: done}
