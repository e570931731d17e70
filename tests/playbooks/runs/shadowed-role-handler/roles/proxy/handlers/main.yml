- name: Restart service
  raw: "{{ do }} restart proxy"
