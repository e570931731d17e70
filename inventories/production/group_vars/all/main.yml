ansible_user: "{{ lookup('env', 'FLEET_USER') | default('deploy', true) }}"
ansible_become: true
ansible_become_password: "{{ vault_become_password }}"
