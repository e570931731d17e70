- name: Configure
  hosts: web
  gather_facts: false
  roles: [app, proxy]
  tasks:
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
