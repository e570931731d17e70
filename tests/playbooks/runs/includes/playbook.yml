- name: Configure
  hosts: web
  gather_facts: false
  tasks:
    - name: Configure each
      include_tasks: "tasks/{{ item }}.yml"
      loop: [app, proxy]
    - import_tasks: tasks/end.yml
  handlers:
    - name: Restart app
      include_tasks: restart.yml
    - import_tasks: handlers.yml
