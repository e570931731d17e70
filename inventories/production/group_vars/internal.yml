ansible_host: "{{ inventory_hostname }}.internal.example.com"
ansible_ssh_common_args: "-o ProxyJump={{ ansible_user }}@{{ hostvars.bastion.ansible_host }}"
