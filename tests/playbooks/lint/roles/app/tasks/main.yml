- ansible.builtin.command: render
  notify: Restart app
