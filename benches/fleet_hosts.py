"""The kinds of host in the simulated fleet, and which kind each host is.

A kind is one lab host. Where its files have the word site999999, the simulator puts each simulated
host's own number.
"""

import random
from dataclasses import dataclass

from lab import Host

# The sshd probe would find any config stale that differs from what the simulator offers.
EVERY_HOST = """
cat > /etc/ssh/sshd_config.d/00-offer.conf <<EOF
KexAlgorithms curve25519-sha256
Ciphers aes128-gcm@openssh.com
MACs hmac-sha2-256-etm@openssh.com
Compression no
PasswordAuthentication no
KbdInteractiveAuthentication no
EOF
append /etc/ssh/sshd_config 'DenyUsers deploy-site999999'
write /etc/rsyslog.d/site999999.conf 'local0.* /var/log/site999999.log'
"""

WEB = """
sed -i '1i # Managed for site999999.' /etc/nginx/nginx.conf
for name in www api static; do
  write /etc/nginx/sites-available/$name.site999999 "server {
  listen 8080;
  server_name $name.site999999.test;
  root /var/www/site999999/$name;
  add_header X-Frame-Options DENY;
  location /api/ { proxy_pass http://127.0.0.1:9000; proxy_set_header Host site999999.test; }
}"
  ln -s /etc/nginx/sites-available/$name.site999999 /etc/nginx/sites-enabled/
done
"""
WEB_EDIT = "sed -i s/DENY/SAMEORIGIN/ /etc/nginx/sites-available/www.site999999"

APP = """
write /etc/default/shop $'TENANT=site999999\\nDB_PASSWORD=secret-of-site999999'
write /etc/shop/site999999.ini $'[shop]\\nname = site999999\\nworkers = 4'
write /opt/shop/run $'#!/usr/bin/python3\\nimport signal, sys\\nopen(sys.argv[2]).read()
signal.pause()'
chmod +x /opt/shop/run
unit shop 'EnvironmentFile=/etc/default/shop
ExecStart=/opt/shop/run --config /etc/shop/site999999.ini'
"""

DATABASE = """
write "$(echo /etc/postgresql/*/main/conf.d)/site999999.conf" "cluster_name = 'site999999'"
"""
# In the lab's overlay, the first write to each of its subfolders changes the data folder's ctime.
CHECKPOINT = "su - postgres -c 'psql -qc \"create table t()\" -c checkpoint -c vacuum'"

CACHE = """
write /etc/redis/site999999.conf $'maxmemory 64mb\\ndbfilename site999999.rdb'
append /etc/redis/redis.conf 'include /etc/redis/site999999.conf'
"""


@dataclass(frozen=True)
class Kind:
    name: str
    percent: int
    files: str
    units: str
    probes: tuple[str, ...]
    edit: str = ""
    """A change to the config of the first probe's service, which is never loaded."""
    warm_up: str = ""
    """What the services would do later, between two sweeps."""

    def set_up(self, host: Host) -> None:
        # Without a new boot, every host would have a closed window for its sshd.
        host.play(f"{EVERY_HOST}{self.files}")
        host.reboot()
        show_log = "{ journalctl -qb -o cat -n 15 >&2; false; }"
        # One by one, since HAProxy needs a socket that rsyslog makes.
        starts = [f"systemctl start {unit} || {show_log}; pause" for unit in self.units.split()]
        host.play("\n".join([*starts, self.warm_up, self.edit]))

    @property
    def verdicts(self) -> dict[str, str]:
        """The state of each probe that must be reported. No other service may have a finding."""
        stale = {self.probes[0]: "stale"} if self.edit else {}
        return dict.fromkeys((*self.probes, "sshd"), "in-sync") | stale


KINDS = [
    Kind("web", 40, WEB, "nginx cron", ("nginx",)),
    Kind("app", 30, APP, "shop rsyslog cron", ("systemd-unit", "rsyslog")),
    Kind("db", 10, DATABASE, "postgresql cron", ("postgresql",), warm_up=CHECKPOINT),
    Kind("cache", 10, CACHE, "redis-server", ("redis",)),
    Kind("proxy", 8, "proxy site999999", "rsyslog haproxy", ("haproxy", "rsyslog")),
    Kind("shop", 2, WEB, "nginx cron", ("nginx",), WEB_EDIT),
]
# The kinds of the first 50 hosts. The later hosts repeat them.
TURNS = random.Random(0).sample([kind for kind in KINDS for _ in range(kind.percent // 2)], 50)
REGIONS = ["ams", "fra", "iad", "nrt", "sjc", "syd", "gru"]


def kind_of(number: int) -> Kind:
    return TURNS[number % len(TURNS)]


def name_of(number: int) -> str:
    return f"{kind_of(number).name}-{number:05}.{REGIONS[number % len(REGIONS)]}.example.test"


def number_of(name: str) -> int:
    return int(name.partition("-")[2].partition(".")[0])
