- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Write configs
      raw: "{{ do }} write {{ item }}"
      loop: [proxy, app]
      register: out
      changed_when: out.stdout != ""
      failed_when: odd and item == "app"
      notify: Restart all
    - name: Check disk space
      raw: "{{ do }} check"
      changed_when: false
    - name: Record the rollout
      raw: "{{ do }} finish"
      changed_when: false
  handlers:
    - name: Restart all
      raw: "{{ do }} restart {{ item }}"
      loop: [app, proxy]
