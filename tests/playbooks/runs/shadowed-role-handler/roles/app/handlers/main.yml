- name: Restart service
  raw: "{{ do }} restart app"
