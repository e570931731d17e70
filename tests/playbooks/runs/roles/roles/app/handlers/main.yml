- name: Restart app
  raw: "{{ do }} restart app"
