- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - include_role: {name: svc}
      loop: [app, proxy]
      loop_control: {loop_var: svc}
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
