name: paths
description: For baselines, the files and folders that you list

state:
  listed-paths: true
  # A file that is nothing but a secret has no name in it to redact by.
  only-hashed:
    - "*passw*"
    - "*shadow*"
    - "*secret*"
    - "*token*"
    - "*credential*"
    - "*private*"
    - "*key"
    - "*keys"
    - "*.pem"
    - "*pass"
    - "*netrc"
    - "*cookie"
    - "*pgpass*"
    - "*pwd"
    - "*.pw"
    - "*psk"
    - "*.pin"
    - "*vault*"
