- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      raw: "{{ do }} write app"
      register: out
      changed_when: out.stdout != ""
      notify: Restart app
    - name: Apply now
      meta: flush_handlers
    - name: Ask again
      raw: "true"
      when: fault == "app"
      notify: Restart app
    - name: Repair
      set_fact: {fault: none}
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
      ignore_errors: true
