- name: Configure
  hosts: web
  gather_facts: false
  strategy: free
  tasks:
    - name: Write configs
      raw: "{{ do }} write {{ item }}"
      loop: [proxy, app]
      register: out
      changed_when: out.stdout != ""
      failed_when: odd and item == "app"
      ignore_errors: true
      notify: Restart all
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart all
      raw: "{{ do }} restart {{ item }}"
      loop: [app, proxy]
