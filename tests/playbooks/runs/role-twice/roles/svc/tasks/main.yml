- name: "Write {{ svc }} config"
  raw: "{{ do }} write {{ svc }}"
  register: out
  changed_when: out.stdout != ""
  notify: changed
