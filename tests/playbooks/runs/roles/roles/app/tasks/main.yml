- raw: "{{ do }} write app"
  register: out
  changed_when: out.stdout != ""
  notify: Restart app
