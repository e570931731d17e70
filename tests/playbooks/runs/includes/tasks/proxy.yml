- name: Write proxy config
  raw: "{{ do }} write proxy"
  register: out
  changed_when: out.stdout != ""
  notify: Restart proxy
  when: odd
