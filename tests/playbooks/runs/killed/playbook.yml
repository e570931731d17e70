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
    - name: Write proxy config
      raw: "{{ do }} write proxy"
      register: out
      changed_when: out.stdout != ""
      notify: Restart proxy
    - name: Wait for the cluster
      raw: "{{ do }} hang"
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart app
      raw: "{{ do }} restart app"
    - name: Restart proxy
      raw: "{{ do }} restart proxy"
