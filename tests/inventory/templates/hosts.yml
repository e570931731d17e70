all:
  vars:
    n: 22
    f: 1.5
    s: Web-01.example.test
    empty: ""
    nothing:
    flag: true
    list: [3, 1, 2, 1]
    words: [a, b]
    ports: {1: 2201, ssh: 22}
    deep: {a: {b: [x, "{{ n }}"]}, broken: "{{ 1 | nosuch }}", unset: "{{ nope }}"}
    selfish: {a: 1, b: "{{ selfish.a + 1 }}"}
    users: [{name: ann, admin: true}, {name: bob, admin: false}]
    indirect: "{{ nope }}"
    circle: "{{ circle }}"
    raw: !unsafe "{{ n }}"
    day: 2024-01-15
    sealed: !vault |
              $ANSIBLE_VAULT;1.1;AES256
              66343230326639306163303338653961353538646636313662616663346465306463333334343965
              3236303534626161316532643066643430373764333131370a363863613930333236393731356366
              38363232616239313831313131386139363638366337333866373731346239643832316165646531
              3130373162643536660a363763336339393337646436613865303834653366393135646436356537
              6430
web:
  hosts:
    web1.example.test: {own: 1}
    web2: {own: 2, ansible_host: "{{ inventory_hostname }}.example.test"}
db:
  hosts:
    192.0.2.1: {own: 3}
