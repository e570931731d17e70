- name: Restart the unit
  raw: "{{ do }} restart app"
  when: not odd
