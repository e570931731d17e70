- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write app config
      copy: {content: "{{ version }}\n", dest: "{{ playbook_dir }}/state/{{ inventory_hostname }}/app.conf"}
      notify: Restart app
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
