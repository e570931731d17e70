- name: Restart proxy
  raw: "{{ do }} restart proxy"
