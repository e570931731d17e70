- name: Configure
  hosts: web
  gather_facts: false
  roles: [app]
  post_tasks:
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  tasks:
    - include_role: {name: proxy}
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
