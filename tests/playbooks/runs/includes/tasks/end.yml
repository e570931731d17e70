- name: Check disk space
  raw: "{{ do }} check"
  changed_when: false
- name: Record the rollout
  raw: "{{ do }} finish"
  changed_when: false
