- name: Restart app
  raw: "{{ do }} restart app"
  listen: changed
- name: Restart proxy
  raw: "{{ do }} restart proxy"
  listen: changed
