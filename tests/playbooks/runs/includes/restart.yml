- name: Announce
  debug: {msg: done}
- name: Bounce it
  raw: "{{ do }} restart app"
