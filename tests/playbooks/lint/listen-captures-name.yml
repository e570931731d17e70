- hosts: web
  roles: [app]
  handlers:
    - name: Restart the database
      ansible.builtin.service: {name: postgresql, state: restarted}
      listen: Restart app
    - name: Reload proxy
      ansible.builtin.service: {name: proxy, state: reloaded}
      listen: [Reload proxy, proxy changed]
