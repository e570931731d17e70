- name: Restart app
  ansible.builtin.service: {name: app, state: restarted}
