- hosts: web
  handlers:
    - name: Restart app
      ansible.builtin.service: {name: app, state: restarted}
      run_once: true
    - name: Reload the balancer
      ansible.builtin.service: {name: haproxy, state: reloaded}
      delegate_to: lb
      run_once: true
