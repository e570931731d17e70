- name: Write app config
  raw: "{{ do }} write app"
  register: out
  changed_when: out.stdout != ""
  notify: Restart service
