# The same fleet as simple.ini.
production:
  vars:
    ansible_user: deploy
    ansible_become: true
  children:
    web:
      hosts:
        web[01:03].example.com:
    db:
      hosts:
        db01.example.com:
          ansible_host: 192.0.2.10
          ansible_port: 2222
