# A bastion, and the hosts that can only be reached through it.
bastions:
  hosts:
    bastion:
      ansible_host: 203.0.113.5
internal:
  children:
    web:
      hosts:
        web[01:02]:
    db:
      hosts:
        db01:
